"""The checks that run outside `make test` can fail."""

import subprocess
from pathlib import Path

import pytest

import primdnn as dnn
from tests.harness import accepting
from tests.tools.plant import FAULTS

ROOT = Path(__file__).parents[1]


def test_every_planted_fault_still_finds_its_line():
    stale = [
        name for name, (file, text, *_) in FAULTS.items() if text not in (ROOT / file).read_text()
    ]
    assert stale == []


def test_the_shape_check_fails_without_its_folder(tmp_path):
    done = subprocess.run([ROOT / ".ci/check-shapes", tmp_path / "absent"], capture_output=True)
    assert done.returncode and b"no folder" in done.stderr


def test_a_loop_over_no_implementations_fails():
    desc = dnn.SoftmaxDesc(src=dnn.MemoryDesc((2, 3)), axis=5)
    with pytest.raises(AssertionError, match="axis is 5"):
        accepting(dnn.PrimitiveDesc(dnn.Engine(), desc))
