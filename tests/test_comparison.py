"""The arithmetic and the workers of `perf.compare`, with no peer installed."""

import numpy as np
import pytest

from perf import versus
from perf.harness import Pace, Timing
from perf.libraries import Settings
from perf.suites.suite import Suite, problems

PROBLEMS = problems("ip", "ic8oc8n*3 ic4oc4")


@pytest.mark.parametrize(("is_network", "ratio"), [(True, (3 * 4 + 1) / (3 * 1 + 4)), (False, 1)])
def test_the_ratio_is_to_the_fastest_peer(is_network, ratio):
    times = ({"primdnn": 1, "a": 4, "b": 9}, {"primdnn": 4, "a": None, "b": 1})
    rows = [
        versus._row(problem, {name: Timing(seconds=time) for name, time in each.items()})
        for problem, each in zip(PROBLEMS, times, strict=True)
    ]
    summary = versus._summary(Suite("", PROBLEMS, is_network=is_network), rows)
    assert summary["ratio"] == pytest.approx(ratio)
    assert summary["worst"] == {"problem": "ic4oc4", "ratio": 0.25}


def test_a_result_that_differs_from_a_peers_is_reported():
    samples = {"primdnn": [1, 2], "close": [1, 2.00001], "far": [1, 2.01]}
    timings = {name: Timing(sample=np.float32(values)) for name, values in samples.items()}
    assert list(versus._row(PROBLEMS[0], timings)["wrong"]) == ["far"]


def test_a_missing_peer_is_skipped_with_its_reason(monkeypatch, tmp_path):
    monkeypatch.setenv("PRIMDNN_ONEDNN", str(tmp_path))
    record = versus.run_suite(Suite("Tiny", PROBLEMS), Settings(threads=1), Pace(2, 0.001))
    assert all(row["seconds"]["primdnn"] > 0 for row in record["problems"])
    text = versus.format_suite(record)
    assert "skipped by onednn: no oneDNN in" in text and text.endswith("nothing to compare")
