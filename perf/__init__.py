"""Benchmarks: primdnn alone under pytest-benchmark, and beside its peers with `perf.compare`."""

import sys
from pathlib import Path

# The whole models that get timed are the examples themselves.
sys.path.append(str(Path(__file__).parents[1] / "examples"))
