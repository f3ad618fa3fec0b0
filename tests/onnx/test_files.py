"""A model file is not trusted."""

import io
import os
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import primdnn as dnn
from primdnn.graph.frontends.onnx import reading
from tests.onnx.building import Builder, f32


def affine():
    g = Builder()
    return g.model(g.Relu(g.Add(g.input(f32(0, 0)), [1.0, -2.0])))


def assert_refused(source, cause, kind=dnn.InvalidArgumentsError):
    with pytest.raises(kind, match=cause) as caught:
        dnn.onnx.load(source)
    assert "\n" not in str(caught.value)


def checkpoint():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", b"")
    return data.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (checkpoint(), "PyTorch checkpoint"),
        (pickle.dumps({}, 2), "PyTorch checkpoint"),
        (b"<!DOCTYPE html>", "web page"),
        (b"just some words", "not an ONNX model"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_another_kind_of_file_is_named(tmp_path, data, cause):
    (tmp_path / "m.onnx").write_bytes(data)
    assert_refused(tmp_path / "m.onnx", cause)
    assert_refused(data, cause)


def test_what_is_no_file(tmp_path):
    assert_refused(tmp_path / "missing.onnx", "missing.onnx.* does not exist")
    assert_refused(tmp_path, "is not a file")
    assert_refused("nul\0.onnx", "does not exist")
    assert_refused(3, "a path, bytes or a ModelProto")


def test_every_truncation_is_refused():
    data = affine().SerializeToString()
    for length in range(1, len(data)):
        assert_refused(data[:length], "truncated")


def test_a_changed_byte_gives_a_result_or_our_own_error():
    data = affine().SerializeToString()
    refused = 0
    for index in range(len(data)):
        for byte in (0, 7, 0xFF):
            try:
                model = data[:index] + bytes([byte]) + data[index + 1 :]
                dnn.onnx.load(model, engine=dnn.Engine(allow_reference=False))(f32(1, 2))
            except dnn.Error:
                refused += 1
    assert 0 < refused < 3 * len(data)


@pytest.mark.parametrize("dims", [[3], [1], [2**40, 2**40], [-1]])
def test_a_size_must_agree_with_its_data(dims):
    model = affine()
    model.graph.initializer[0].dims[:] = dims
    assert_refused(model, "v_c0.* disagrees with its data")


def test_a_cycle_an_undefined_name_and_one_defined_twice():
    for field, node, name, cause in [
        ("input", 0, "v1", "cycle"),
        ("input", 0, "nowhere", "'nowhere', which nothing defines"),
        ("output", 1, "v0", "writes 'v0'"),
    ]:
        model = affine()
        getattr(model.graph.node[node], field)[0] = name
        assert_refused(model, cause)


def with_functions(callees):
    """The graph calls f0, and each function calls those that `callees` lists for it."""
    g = Builder()
    model = g.model(g.f0(g.input(f32(-1, 2)), domain="local"))
    for index, called in enumerate(callees):
        body = Builder()
        y = "x"
        for each in called:
            y = getattr(body, f"f{each}")(y, domain="local")
        arguments = ["x"], [body.Neg(y)], body.nodes, model.opset_import
        model.functions.append(helper.make_function("local", f"f{index}", *arguments))
    return model


def test_local_functions_run_within_limits():
    assert dnn.onnx.load(with_functions([[1, 1], []]))(f32(-1, 2)).tolist() == [1, -2]
    assert_refused(with_functions([[0]]), "'f0' is recursive")
    assert_refused(with_functions([[1], [0]]), "is recursive")
    deep = [[index + 1] for index in range(2000)]
    assert_refused(with_functions([*deep, []]), "limit of 64", dnn.UnimplementedError)
    doubling = [[index + 1] * 2 for index in range(50)]
    assert_refused(with_functions([*doubling, []]), "limit of 1000000", dnn.UnimplementedError)


def test_a_function_has_defaults_absent_inputs_subgraphs_and_an_opset_of_its_own():
    text = """
        <ir_version: 9, opset_import: ["": 17, "local": 1]>
        g (float[2] x, bool c) => (y, z) { y = local.Outer(x, c) z = local.Outer<b = 0.25>(y, c) }
        <domain: "local", opset_import: ["local": 1]>
        Outer<b>(x, c) => (y) { y = local.Inner<a: float = @b>(x, c) }
        <domain: "local", opset_import: ["": OPSET]>
        Inner<a: float = 0.5>(x, c, low) => (y) {
            z = Clip(x, low)
            y = If<
                then_branch = yes () => (t) { t = LeakyRelu<alpha: float = @a>(z) },
                else_branch = no () => (t) { t = Neg(z) }
            >(c)
        }
    """
    model = dnn.onnx.load(onnx.parser.parse_model(text.replace("OPSET", "12")))
    assert [y.tolist() for y in model([-8, 1], True)] == [[-4, 1], [-1, 1]]
    older = onnx.parser.parse_model(text.replace("OPSET", "10"))
    assert_refused(older, "'Inner' uses 'Clip' of opset 10", dnn.UnimplementedError)


def test_too_many_nodes(monkeypatch):
    monkeypatch.setattr(reading, "MAX_NODES", 1)
    assert_refused(affine(), "more nodes than the limit", dnn.UnimplementedError)


def nested_branches(depth):
    g = Builder()
    x, condition = g.input(f32(1)), g.input(True)
    model = g.model("y0")
    graph = model.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=[condition], output=[f"y{level}"])
        other = Builder(prefix=f"else{level}")
        node.attribute.append(helper.make_attribute("else_branch", other.graph(other.Abs(x))))
        graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name=f"y{level + 1}")
    graph.node.add(op_type="Neg", input=[x], output=[f"y{depth}"])
    return model


def test_subgraphs_nest_within_a_limit():
    assert dnn.onnx.load(nested_branches(25))(f32(3), np.array(True)).tolist() == [-3]
    assert_refused(nested_branches(200), "nests its graphs too deeply")


def saved_with_external_data(folder, location, **fields):
    model = affine()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **fields}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize("offset", [0, 3])
def test_external_data_is_read_and_pickled(tmp_path, offset):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(bytes(offset) + f32(10, 20).tobytes())
    path = saved_with_external_data(tmp_path, "data/w.bin", offset=offset, length=8)
    model = dnn.onnx.load(path)
    assert model(f32(1, 2)).tolist() == [11, 22]
    assert_refused(path.read_bytes(), "must be loaded from its path")
    pickled = pickle.dumps(model)
    (tmp_path / "data/w.bin").unlink()
    assert pickle.loads(pickled)(f32(1, 2)).tolist() == [11, 22]


def test_external_data_must_lie_within_the_folder_and_the_file(tmp_path):
    folder, outside = tmp_path / "model", tmp_path / "outside.bin"
    folder.mkdir()
    outside.write_bytes(bytes(8))
    (folder / "short.bin").write_bytes(bytes(4))
    (folder / "whole.bin").write_bytes(bytes(8))
    (folder / "link.bin").symlink_to(outside)
    (folder / "loop.bin").symlink_to("loop.bin")
    os.mkfifo(folder / "pipe")
    for location, fields, cause in [
        ("../outside.bin", {}, "outside the model's folder"),
        ("..\\outside.bin", {}, "outside the model's folder"),
        ("link.bin", {}, "outside the model's folder"),
        (outside, {}, "absolute path"),
        ("short.bin", {}, "too short"),
        ("whole.bin", {"offset": 4}, "too short"),
        ("whole.bin", {"offset": -4}, "bytes -4 to 4"),
        ("whole.bin", {"length": 4}, "disagrees with its data"),
        ("missing.bin", {}, "no such file"),
        ("loop.bin", {}, "cannot be read|no such file"),
        ("x" * 300, {}, "cannot be read|no such file"),
        ("pipe", {}, "no such file"),
    ]:
        assert_refused(saved_with_external_data(folder, location, **fields), cause)


def test_a_model_that_needs_its_changed_file_again_says_so(tmp_path):
    onnx.save(affine(), tmp_path / "m.onnx")
    model = dnn.onnx.load(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_bytes(b"")
    assert model(f32(1, 5)).tolist() == [2, 3]
    with pytest.raises(dnn.Error, match="has changed or is gone"):
        pickle.dumps(model)


def test_names_from_a_file_stay_text():
    model = affine()
    model.graph.node[0].name = "\x1b[2J\nnext line"
    loaded = dnn.onnx.load(model)
    for text in (loaded.explain(f32(1, 2)), str(loaded.profile(f32(1, 2)))):
        assert "\x1b" not in text and "\nnext line" not in text
    model.graph.node[0].op_type = "\x1b[2J\n"
    assert_refused(model, r"\\x1b", dnn.UnimplementedError)


def test_a_long_chain_in_reverse_order_needs_no_recursion():
    g = Builder()
    y = g.input(np.zeros(2, np.int64), ["n"])
    for _ in range(1500):
        y = g.Add(y, 1)
    g.nodes.reverse()
    assert dnn.onnx.load(g.model(y))(np.array([0, 5])).tolist() == [1500, 1505]
