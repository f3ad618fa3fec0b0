"""Files from the exporters of PyTorch and the tools of ONNX Runtime run natively and fused."""

from collections import Counter

import onnxruntime
import pytest
from onnxruntime import quantization

import primdnn as dnn
from tests.onnx.building import assert_close
from tests.peers.small_models import MODELS, export

ENGINE = dnn.Engine(allow_reference=False)
QUICK = ("unet", "recurrent", "bert", "gpt2", "bloom", "swin", "segformer", "wav2vec2")


def checked_steps(path, all_feeds, tolerance=2e-5):
    """How many steps of each kind the file takes."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model, session = dnn.onnx.load(path, engine=ENGINE), onnxruntime.InferenceSession(path, options)
    for feeds in all_feeds:
        assert_close(model.run(feeds), session.run(None, feeds), tolerance)
    return Counter(step.name.split("+")[0] for step in model.profile(**all_feeds[0]))


def exports():
    for name in MODELS:
        yield pytest.param(name, False, marks=() if name in QUICK else pytest.mark.long)
    yield ("unet", True)
    for name in (
        "bert",
        "gpt2",
        "llama",
        "deberta-v2",
        "convnext",
        "segformer",
        "detr",
        "wav2vec2",
    ):
        yield pytest.param(name, True, marks=pytest.mark.long)


@pytest.mark.parametrize(("name", "dynamo"), list(exports()))
def test_an_exported_model(tmp_path, name, dynamo):
    """Opset 14 spells a layer norm and a GELU as chains of operators."""
    path = tmp_path / "model.onnx"
    steps = checked_steps(path, export(name, path, dynamo=dynamo, opset=None if dynamo else 14))
    assert steps["softmax"] == (name == "recurrent")
    if name in ("bert", "gpt2", "bloom", "swin", "segformer"):
        assert steps["attention"] and steps["layer_norm"]
        assert not steps["reduction"] and not steps["eltwise"]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, all_feeds):
        self.left = iter(all_feeds[:1])

    def get_next(self):
        return next(self.left, None)


def optimized(source, target, _):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)


# With `reduce_range`, ONNX Runtime's products do not saturate on AVX2.
def dynamic(source, target, _):
    quantization.quantize_dynamic(source, target, per_channel=True, reduce_range=True)


def qdq(source, target, all_feeds):
    quantization.quantize_static(source, target, Calibration(all_feeds), reduce_range=True)


def qoperator(source, target, all_feeds):
    options = {"quant_format": quantization.QuantFormat.QOperator, "reduce_range": True}
    options["activation_type"] = quantization.QuantType.QUInt8
    quantization.quantize_static(source, target, Calibration(all_feeds), **options)


@pytest.mark.parametrize("name", ["regnet", "gpt2", "recurrent"])
def test_a_model_from_onnxruntimes_tools(tmp_path, name):
    all_feeds = export(name, source := tmp_path / "source.onnx", dynamo=False, opset=17)
    for tool in (optimized, dynamic, qdq, qoperator):
        tool(source, target := tmp_path / f"{tool.__name__}.onnx", all_feeds)
        checked_steps(target, all_feeds, 2e-5 if tool is optimized else 0.05)
