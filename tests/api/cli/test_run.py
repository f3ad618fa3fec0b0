"""`primdnn run`."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import primdnn as dnn
from primdnn.cli import table
from primdnn.cli.main import main
from primdnn.cli.model_inputs import seeded_inputs
from primdnn.cli.model_outputs import as_arrays, largest_difference
from primdnn.graph.frontends.onnx.source import Declared
from tests.api.small_model import small_model

X = np.float32([[1, -1, 2], [0, 3, -2]])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(small_model())
    np.save("x.npy", X)
    return lambda *words: (main(["run", "model.onnx", "--time=0", *words]), *capsys.readouterr())


@pytest.mark.parametrize("saved", [X, np.asfortranarray(X), X.astype(">f4")])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_inputs_and_outputs_are_files(run, saved, version):
    with open("a=b.npy", "wb") as file:
        np.lib.format.write_array(file, saved, version)
    status, out, err = run("--input", "x=a=b.npy", "--output", "out.npz")
    assert (status, err) == (0, "") and "2x3" in out
    with np.load("out.npz") as outputs:
        assert {n: a.tolist() for n, a in outputs.items()} == {
            "y": [[1, 0, 6], [0, 6, 0]],
            "sums": [7, 6],
        }


def test_seeded_inputs_repeat(run):
    for name in ("a.npz", "b.npz"):
        record = json.loads(run("--shape", "x=5x3", "--output", name, "--json", "--profile")[1])
    with np.load("a.npz") as a, np.load("b.npz") as b:
        assert a["y"].any() and np.array_equal(a["y"], b["y"])
    assert record["outputs"][0] == {"name": "y", "dtype": "float32", "shape": [5, 3]}
    assert {n for step in record["profile"] for n in step["nodes"]} == {"scale", "clip", "add"}


def test_a_named_axis_has_one_size_in_every_input():
    def tokens(name):
        return Declared(name, "tensor(int64)", np.dtype(np.int64), ("batch", "length"))

    feeds = seeded_inputs([tokens("mask"), tokens("ids")], {}, {"ids": (2, 9)})
    assert feeds["mask"].tolist() == [[1] * 9] * 2 and set(feeds["ids"].flat) == {0, 1}


def test_names_stay_text(run):
    x, node = "a=\x1b[2Jb", "$\\frac$ <b>\x1b[31m\n"
    Path("model.onnx").write_bytes(small_model(x, "file", node))
    status, out, _ = run(f"--input={x}=x.npy", "--profile", "--plot=p.svg", "--output=o.npz")
    assert status == 0 and "\x1b" not in out and "<b>\\x1b[31m\\n" in out
    assert "$\\frac$ &lt;b&gt;" in Path("p.svg").read_text()
    with np.load("o.npz") as outputs:
        assert outputs.files == ["file", "sums"]
    assert json.loads(run("--json")[1])["inputs"][0]["name"] == x


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--input z=x.npy", "the inputs are 'x', 'gain'"),
        ("--input x=x.npy --input x=x.npy", "twice"),
        ("--input x=x.npy --shape x=2x3", "both"),
        ("--input x=absent.npy", "No such file"),
        ("--input x=.", "Is a directory"),
        ("--input x=model.onnx", "as a .npy file"),
        ("--input x=archive.npz", "archive"),
        ("--input x=pickle.npy", "Object arrays"),
        ("--input x=double.npy", "must be float32"),
        ("--shape x=2x-3", "whole number"),
        ("--shape x=2x4", "made up 'x' as 2x4"),
        ("--shape x=99999999999x3", "would have over"),
        ("--output absent/y.npz", "folder does not exist"),
        ("--output model.onnx", "must end in .npz"),
        ("--plot p.txt", "must end in"),
    ],
)
def test_bad_input_gets_one_line(run, words, message):
    np.savez("archive.npz", x=X)
    np.save("pickle.npy", X.astype(object))
    np.save("double.npy", X.astype(float))
    status, out, err = run(*words.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


def test_every_cut_of_a_file_gets_one_line(run):
    whole = Path("x.npy").read_bytes()
    for length in range(0, len(whole), 7):
        Path("cut.npy").write_bytes(whole[:length])
        status, _, err = run("--input", "x=cut.npy")
        assert (status, err.count("\n")) == (2, 1) and "cut.npy" in err


def test_the_largest_difference():
    def difference(a, b):
        return largest_difference(as_arrays([("y", a)]), as_arrays([("y", b)]))

    special = np.array([np.nan, np.inf, 1])
    assert difference([special, {"k": 2}], [special, {"k": 2.5}]) == 0.5
    assert difference(special, np.ones(3)) == difference(np.ones(2), np.ones(3)) == np.inf


def test_comparing_without_onnx_runtime(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    status, out, err = run("--compare")
    assert status == 0 and "primdnn:" in out and "pip install onnxruntime" in err


def test_only_a_terminal_gets_progress_bars(run, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(table, "_QUIET_SECONDS", 0)
    assert run()[2] == ""
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    run()
    bars = terminal.getvalue()
    assert all(text in bars for text in ("importing", "0/3", "optimizing", "planning"))
    dnn.onnx.load("model.onnx")(X)
    assert terminal.getvalue() == bars
