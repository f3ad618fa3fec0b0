"""ONNX Runtime's interface."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import primdnn as dnn
import primdnn.onnx as ort
from tests.api.small_model import small_model

X = np.float32([[1, -1, 2], [0, 3, -2]])
Y, SUMS = [[1, 0, 6], [0, 6, 0]], [7, 6]


@pytest.fixture(scope="module")
def session():
    return ort.InferenceSession(small_model(), providers=[("CUDAExecutionProvider", {})])


def lists(outputs):
    assert type(outputs) is list and all(each.flags.c_contiguous for each in outputs)
    return [each.tolist() for each in outputs]


def test_outputs_come_in_the_order_asked_for(session):
    assert lists(session.run(None, {"x": np.asfortranarray(X)})) == [Y, SUMS]
    assert lists(session.run([], {"x": X.tolist()})) == [Y, SUMS]
    assert lists(session.run(["sums", "y"], {"x": X}, ort.RunOptions())) == [SUMS, Y]
    assert lists(session.run(output_names=("sums",), input_feed={"x": X})) == [SUMS]
    assert lists(session.run(["sums"], feeds={"x": X, "gain": [1, 1, 1]})) == [[3, 3]]


def test_it_describes_the_file(session):
    assert session.get_inputs() == [ort.NodeArg("x", "tensor(float)", ["rows", 3])]
    assert [each.shape for each in session.get_outputs()] == [["rows", 3], [None]]
    assert [each.name for each in session.get_overridable_initializers()] == ["gain"]
    session.get_modelmeta().custom_metadata_map.clear()
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.custom_metadata_map) == ("tests", {"labels": "a b c"})
    assert session.get_providers() == ort.get_available_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (["z"], {"x": X}, r"output_names is \['z'\], .* \['y', 'sums'\]"),
        ("y", {"x": X}, "a list of names"),
        (None, [X], "must map each input's name"),
        (None, {}, "'x' is missing"),
        (None, {"x": X.astype(float)}, "must be float32"),
    ],
)
def test_a_bad_call_leaves_it_usable(session, names, feeds, message):
    with pytest.raises(dnn.InvalidArgumentsError, match=message):
        session.run(names, feeds)
    assert lists(session.run(["y"], {"x": X})) == [Y]


def test_terminate_stops_a_run(session):
    with pytest.raises(dnn.Error, match="terminate"):
        session.run(None, {"x": X}, ort.RunOptions(terminate=True))


def test_the_thread_count_is_obeyed_and_survives_a_pickle():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 3
    options.add_session_config_entry("key", "1")
    made = ort.InferenceSession(path_or_bytes=small_model(), sess_options=options)
    for each in (made, pickle.loads(pickle.dumps(made))):
        assert each._model.engine.threads == 3
        assert each.get_session_options().get_session_config_entry("key") == "1"
        assert lists(each.run(None, {"x": X})) == [Y, SUMS]
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    options.intra_op_num_threads = 10**6
    with pytest.raises(dnn.InvalidArgumentsError, match="intra_op_num_threads is 1000000"):
        ort.InferenceSession(small_model(), options)


REPLACING = """
import importlib.util, sys, primdnn.onnx
assert "onnxruntime" not in sys.modules
primdnn.onnx.replace_onnxruntime()
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
assert onnxruntime is primdnn.onnx and importlib.util.find_spec("onnxruntime")
try:
    onnxruntime.InferenceSession("absent.onnx")
except NoSuchFile as error:
    print(error)
"""
WITHOUT_THE_EXTRA = """
import inspect, sys
sys.modules["onnx"] = None
import primdnn
from primdnn import *
from primdnn.cli.main import main
assert inspect.getmembers(primdnn) and not hasattr(primdnn, "onnx")
for use in ("primdnn.onnx", "import primdnn.onnx", "from primdnn import onnx"):
    try:
        exec(use)
    except (AttributeError, ImportError) as error:
        print(error)
sys.stderr = sys.stdout
assert main(["run", "model.onnx"]) == 2
"""


def test_replacing_onnxruntime():
    assert "does not exist" in subprocess.check_output([sys.executable, "-c", REPLACING], text=True)


def test_a_missing_extra_is_named():
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_THE_EXTRA], text=True)
    assert output.count('pip install ".[onnx]"') == 4
