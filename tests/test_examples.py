"""The examples that need no other library. tests/peers/test_examples.py runs the rest."""

import runpy
from pathlib import Path

import pytest

ROI_HEAD = str(Path(__file__).parents[1] / "examples/roi_head.py")


@pytest.mark.parametrize(("options", "kind"), [([], "roi_align"), (["--pool"], "roi_pooling")])
def test_roi_head(options, kind, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [ROI_HEAD, "--boxes", "3", *options])
    runpy.run_path(ROI_HEAD, run_name="__main__")
    out = capsys.readouterr().out
    assert kind in out
    assert "ref:any" not in out
    assert out.endswith("scores (3, 91), offsets (3, 364)\n")
