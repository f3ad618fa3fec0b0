"""`primdnn.onnx` and `primdnn run --compare`, beside the real ONNX Runtime."""

import json

import onnxruntime
import pytest

import primdnn as dnn
from primdnn.cli.main import main
from tests.api.small_model import small_model


@pytest.mark.parametrize("name", sorted({*dnn.onnx.__all__} - {"load", "replace_onnxruntime"}))
def test_every_name_is_onnx_runtimes_with_its_values(name):
    ours, theirs = getattr(dnn.onnx, name), getattr(onnxruntime, name)
    if name.endswith("Options"):
        ours, theirs = ours(), theirs()
    for member in [m for m in vars(ours if callable(ours) else type(ours)) if m[0] != "_"]:
        own, peer = getattr(ours, member), getattr(theirs, member)
        if not callable(own):
            assert own == (int(peer) if isinstance(own, int) else peer), member


def test_sessions_describe_a_file_alike():
    def description(runtime):
        session = runtime.InferenceSession(small_model())
        meta = session.get_modelmeta()
        declared = session.get_inputs() + session.get_overridable_initializers()
        declared += session.get_outputs()[:1]  # ONNX Runtime infers more of the second's shape
        return (
            [(each.name, each.type, each.shape) for each in declared],
            (meta.producer_name, meta.graph_name, meta.domain, meta.custom_metadata_map),
            session.get_provider_options(),
        )

    assert description(dnn.onnx) == description(onnxruntime)


def test_the_command_compares(tmp_path, capsys):
    path = tmp_path / "model.onnx"
    path.write_bytes(small_model())
    assert main(["run", str(path), "--compare", "--time=0", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["onnxruntime_ms"] > 0 and record["largest_difference"] < 1e-6
    assert main(["run", str(path), "--compare", "--time=0"]) == 0
    assert "Largest difference" in capsys.readouterr().out
