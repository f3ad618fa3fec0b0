import numpy as np
import pytest

import primdnn as dnn

# These instruction sets borrow all their kernels but the products', which these tests never reach.
EXTENSIONS = ("avx2_vnni", "avx512_vnni", "avx512_bf16")
WITHOUT_PRODUCTS = (
    *("binary", "concat", "eltwise", "indexing", "lrn", "norm", "pooling", "prelu", "reduction"),
    *("reorder", "resampling", "roi", "shuffle", "softmax"),
)


def pytest_collection_modifyitems(items):
    def repeats_its_base(item):
        isa = item.callspec.params.get("engine") if hasattr(item, "callspec") else None
        topic = item.path.stem.removeprefix("test_")
        return isa in EXTENSIONS and topic.startswith(WITHOUT_PRODUCTS)

    items[:] = [item for item in items if not repeats_its_base(item)]


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests marked long")
    parser.addoption("--cases", type=int, default=0, help="new random cases for each property")
    parser.addoption("--shrink", action="store_true", help="make a property's failure small")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: takes minutes or gigabytes, so needs --long")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("long"):
        pytest.skip("needs --long")


@pytest.fixture(params=dnn.Engine.isas())
def engine(request):
    """An engine for each instruction set that runs here."""
    return dnn.Engine(isa=request.param, threads=3)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
