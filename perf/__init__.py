"""Benchmarks: primdnn alone under pytest-benchmark, and beside its peers with `perf.compare`."""
