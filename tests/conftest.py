import numpy as np
import pytest

import primdnn as dnn


@pytest.fixture(params=dnn.Engine.isas())
def engine(request):
    """An engine for each instruction set that runs here."""
    return dnn.Engine(isa=request.param, threads=3)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
