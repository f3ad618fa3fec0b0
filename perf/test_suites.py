"""Every workload under pytest-benchmark, with no peer: `pytest perf -k "resnet50-int8"`."""

import pytest

import primdnn as dnn

from .libraries import Settings, UnsupportedError
from .libraries.primdnn import Library
from .suites import SUITES
from .versus import label

CASES = [
    pytest.param(name, problem, id=f"{name} {label(problem)}")
    for name, suite in SUITES.items()
    for problem in suite.problems
]


@pytest.mark.benchmark(max_time=0.2, warmup=True, warmup_iterations=2)
@pytest.mark.parametrize(("name", "problem"), CASES)
def test_speed(benchmark, name, problem):
    suite = SUITES[name]
    suite.setup()
    try:
        suite.prepare(problem)
    except ModuleNotFoundError as error:
        pytest.skip(f"making this model needs {error.name}, which `make compare` installs")
    library = Library(Settings(dnn.Engine().threads, time_creation=suite.time_creation))
    try:
        loaded = library.load(problem)
    except UnsupportedError as error:
        if isinstance(error.__context__, dnn.UnimplementedError):
            raise
        pytest.skip(str(error))  # such as a model that cannot be downloaded
    assert loaded.impl != "ref:any"
    benchmark.group = suite.title
    benchmark.extra_info.update(impl=loaded.impl, flops=problem.flops, bytes=problem.nbytes)
    benchmark(loaded.call)
