import hypothesis
import pytest
from hypothesis import HealthCheck, Phase, strategies

from primdnn.engine.jobs import program


@pytest.fixture
def for_all(request, monkeypatch):
    """Runs a check on `usual` random sources, the same ones each time, or on `--cases` of them."""
    # Or else problems this small would stay on one thread.
    monkeypatch.setattr(program, "CYCLES_PER_THREAD", 1)
    cases, shrink = (request.config.getoption(name) for name in ("cases", "shrink"))

    def run(check, usual):
        settings = hypothesis.settings(
            max_examples=cases or usual,
            derandomize=not cases,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate, *[Phase.shrink] * shrink],
            report_multiple_bugs=False,
        )
        # Hypothesis favours simple values, which reach few of a kernel's edges. So it only gives
        # the seed, unless a failure is to be made small.
        settings(hypothesis.given(strategies.randoms(use_true_random=not shrink))(check))()

    return run
