"""From a descriptor to the choice of an implementation."""

import re
import warnings
from enum import StrEnum

import pytest

import primdnn as dnn
from primdnn import MemoryDesc, PostOp, PrimitiveDesc
from tests.layers import convolution_desc

X = MemoryDesc((2, 16, 8, 8))
ONLY_REFERENCE = dnn.PoolingDesc(algorithm="max", src=MemoryDesc((1, 1, 4), "s32"), kernel=2)


def test_enums_and_errors():
    for enum, values in {
        dnn.PropKind: "forward_training forward_inference backward_data backward_weights backward",
        dnn.DataType: "f32 bf16 f16 s32 s8 u8 s64 bool s4 u4",
        dnn.Status: "success unimplemented invalid_arguments",
    }.items():
        assert issubclass(enum, StrEnum)
        assert {m.name: m for m in enum} == {value.upper(): value for value in values.split()}
    assert convolution_desc(prop_kind="backward_data") == convolution_desc(
        prop_kind=dnn.PropKind.BACKWARD_DATA
    )
    assert {dnn.Error, ValueError} <= {*dnn.InvalidArgumentsError.__mro__}
    assert {dnn.Error, NotImplementedError} <= {*dnn.UnimplementedError.__mro__}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: convolution_desc(prop_kind="sideways"), "prop_kind is 'sideways'"),
        (lambda: convolution_desc(strides=1.5), "strides is 1.5"),
        (lambda: convolution_desc(padding=[(1, 2, 3), 0]), "padding is"),
        (lambda: dnn.SoftmaxDesc(src=(2, 3)), r"src is \(2, 3\)"),
        (lambda: PostOp.eltwise("rleu"), "algorithm is 'rleu'.*relu"),
        (lambda: PostOp.eltwise("relu", float("nan")), "alpha is nan"),
        (lambda: PostOp.sum(zero_point=2**31), "zero_point is 2147483648"),
        (lambda: dnn.Attr(post_ops=["relu"]), r"post_ops\[0\] is 'relu'"),
        (lambda: dnn.Attr(scales={"src": 0}), r"scales\['src'\] is 0"),
        (lambda: dnn.Attr(scratchpad="mine"), "scratchpad is 'mine'"),
        (lambda: PrimitiveDesc("cpu", convolution_desc()), "engine is 'cpu'"),
        (lambda: dnn.Primitive(convolution_desc()), "pd is"),
    ],
)
def test_constructors_reject_a_malformed_value(make, words):
    with pytest.raises(dnn.InvalidArgumentsError, match=words):
        make()


@pytest.mark.parametrize(
    ("fields", "attr", "status", "words"),
    [
        ({"strides": 0}, {}, "invalid_arguments", "strides is 0"),
        ({"padding": [(0, -2), 0]}, {}, "invalid_arguments", "minus the stride"),
        ({"dst": X}, {}, "invalid_arguments", "dst has dims (2, 16, 8, 8)"),
        ({"dst": MemoryDesc((1, 16, 6, 6), strides=(0, 9, 6, 1))}, {}, "invalid_arguments", "own"),
        ({}, {"scales": {"wieghts": ()}}, "invalid_arguments", "'wieghts'"),
        ({}, {"scales": {"weights": (4,)}}, "invalid_arguments", "scales['weights'][0] is 4"),
        ({}, {"post_ops": [PostOp.binary("add", X)]}, "invalid_arguments", "post_op_0"),
        ({}, {"post_ops": [PostOp.eltwise("clip", 1)]}, "invalid_arguments", "beta"),
        ({"algorithm": "winograd", "strides": 2}, {}, "unimplemented", "strides"),
        ({"algorithm": "winograd", "strides": 2}, {}, "unimplemented", "declined: "),
    ],
)
def test_init_judges_the_whole_problem(fields, attr, status, words):
    pd = PrimitiveDesc(dnn.Engine(), convolution_desc(**fields), dnn.Attr(**attr))
    assert pd.init() is dnn.Status(status)
    assert words in pd.explain() and pd.implementations() == []
    error = dnn.UnimplementedError if status == "unimplemented" else dnn.InvalidArgumentsError
    for use in (dnn.Primitive, lambda pd: pd.args, lambda pd: pd.impl_name):
        with pytest.raises(error) as caught:
            use(pd)
        assert str(caught.value) == pd.explain()


def test_every_candidate_is_listed_and_can_be_asked_for(engine):
    desc = convolution_desc(padding=1)
    pd = PrimitiveDesc(engine, desc)
    names = [each.impl_name for each in pd.implementations()]
    assert (names[0], names[-1]) == (pd.impl_name, "ref:any") and len(names) > 3
    lines = pd.explain().splitlines()[1:]
    assert len(lines) == len(desc.implementations) and lines[0] == f"  {names[0]}: chosen"
    assert all(re.search(r": (accepts, but|declined: \w)", line) for line in lines[1:])
    for name in names:
        isa = re.fullmatch(r"\w+:(\w+)(\+reorder)?", name)[1]
        assert isa in ("any", *engine.isas()[: engine.isas().index(engine.isa) + 1])
        for prefix in (name, name[:3]):
            asked = PrimitiveDesc(engine, desc, impl=prefix).implementations()
            assert [each.impl_name for each in asked] == [n for n in names if n.startswith(prefix)]
    for impl in ("magic", "direct:mmx"):
        pd = PrimitiveDesc(engine, desc, impl=impl)
        assert pd.init() == "unimplemented" and f"impl={impl!r} excludes it" in pd.explain()


def test_any_resolves_and_a_conversion_shows_in_the_name(engine):
    pd = PrimitiveDesc(engine, convolution_desc(), impl="direct")
    assert list(pd.args) == ["src", "weights", "dst"] and not pd.impl_name.endswith("+reorder")
    assert dnn.Memory(pd.args["src"]).numpy().shape == (1, 16, 8, 8)
    assert dnn.Memory(pd.args["dst"]).numpy().shape == (1, 16, 6, 6)
    assert pd.args["weights"].strides is None
    blocked = PrimitiveDesc(engine, convolution_desc(layout="nChw8c"), impl="direct")
    assert blocked.impl_name == pd.impl_name + "+reorder"
    assert blocked.scratchpad_size > pd.scratchpad_size
    out_of_packed = PrimitiveDesc(engine, dnn.ReorderDesc(src=pd.args["weights"]))
    assert out_of_packed.init() == "invalid_arguments"


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_an_inferred_result_follows_its_source(engine, layout):
    src = MemoryDesc(X.dims, "bf16", layout)
    assert PrimitiveDesc(engine, dnn.EltwiseDesc(algorithm="abs", src=src)).args["dst"] == src


def test_an_integer_product_infers_s32_or_f32():
    def inferred(bias=None, **attr):
        src, weights = MemoryDesc((2, 3), "u8"), MemoryDesc((3, 4), "s8")
        desc = dnn.MatmulDesc(src=src, weights=weights, bias=bias)
        return PrimitiveDesc(dnn.Engine(), desc, dnn.Attr(**attr)).args["dst"].dtype

    assert inferred() == inferred(zero_points={"src": ()}) == "s32"
    assert inferred(MemoryDesc((4,))) == inferred(scales={"src": ()}) == "f32"
    assert inferred(post_ops=[PostOp.eltwise("relu")]) == "f32"


def test_the_choice_does_not_depend_on_threads():
    def names(threads):
        pd = PrimitiveDesc(dnn.Engine(threads=threads), convolution_desc((1, 16, 56, 56)))
        return [each.impl_name for each in pd.implementations()]

    assert names(1) == names(64)


def test_a_fallback_warns_once_and_can_be_forbidden(monkeypatch):
    # Every valid problem has a fast implementation, so the one that takes s32 is withdrawn.
    monkeypatch.setattr(dnn.PoolingDesc, "implementations", dnn.PoolingDesc.implementations[1:])
    with pytest.warns(dnn.PerformanceWarning, match="declined: .*s32") as caught:
        dnn.Primitive(PrimitiveDesc(dnn.Engine(), ONLY_REFERENCE))
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        dnn.Primitive(PrimitiveDesc(dnn.Engine(), ONLY_REFERENCE, impl="ref"))
    pd = PrimitiveDesc(dnn.Engine(allow_reference=False), ONLY_REFERENCE)
    assert pd.init() == "unimplemented" and "allow_reference=False" in pd.explain()


def test_a_hint_must_be_the_forward_problem():
    def pooling(prop_kind, kernel=2, hint=None):
        desc = dnn.PoolingDesc(prop_kind=prop_kind, algorithm="max", src=X, kernel=kernel)
        return PrimitiveDesc(dnn.Engine(), desc, hint=hint)

    forward = pooling("forward_training")
    assert pooling("backward_data", hint=forward).args["workspace"] == forward.args["workspace"]
    other = PrimitiveDesc(dnn.Engine(), convolution_desc())
    for hint in (pooling("forward_inference"), pooling("forward_training", 99), other):
        pd = pooling("backward_data", hint=hint)
        assert pd.init() == "invalid_arguments" and "hint" in pd.explain()
