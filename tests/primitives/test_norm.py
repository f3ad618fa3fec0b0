import numpy as np
import pytest

import primdnn as dnn
from tests.harness import accepting, assert_close, check, md
from tests.oracles.norm import norm

DESCS = {"layer": dnn.LayerNormDesc, "batch": dnn.BatchNormDesc, "group": dnn.GroupNormDesc}
KINDS = [("layer", {}), ("layer", {"rms": True}), ("batch", {}), ("group", {"groups": 2})]
every_kind = pytest.mark.parametrize(("kind", "fields"), KINDS)
both_layouts = pytest.mark.parametrize("layout", ["abc", "acb"])


def operands(rng, kind, x, scale=True, shift=True, **fields):
    """Returns the weights that are present, and diff_dst, and the oracle's results."""
    channels = x.shape[-1 if kind == "layer" else 1]
    gain, bias = np.float32(rng.normal(size=(2, channels)))
    diff = np.float32(rng.normal(size=x.shape))
    weights = {"scale": gain} if scale else {}
    weights |= {"shift": bias} if shift else {}
    return weights, diff, norm(kind, x, gain if scale else gain**0, bias * shift, diff, **fields)


def check_every_pass(engine, rng, kind, x, layout=None, backward=True, **fields):
    weights, diff, wanted = operands(rng, kind, x, **fields)
    moments = {name: wanted[name] for name in ("mean", "variance")}

    def check_pass(prop_kind, names, **inputs):
        desc = DESCS[kind](prop_kind=prop_kind, src=md(x, layout), **fields)
        expected = {name: wanted[name] for name in names}
        results = check(engine, desc, expected=expected, tolerance=4e-6, src=x, **inputs)
        assert all(set(outputs) == set(names) for outputs in results.values())

    check_pass("forward_training", ["dst", *moments], **weights)
    if backward:
        check_pass("forward_inference", ["dst"], **weights, **(moments if kind == "batch" else {}))
        inputs = moments | {"diff_dst": diff} | {n: weights[n] for n in {"scale"} & {*weights}}
        check_pass("backward_data", ["diff_src"], **inputs)
        check_pass("backward", ["diff_src", *(f"diff_{name}" for name in weights)], **inputs)


@pytest.mark.parametrize("rms", [False, True])
@pytest.mark.parametrize("dims", [(7,), (3, 8), (5, 17), (2, 3, 64), (600, 67), (3, 4500)])
def test_layer_norm(engine, rng, dims, rms):
    check_every_pass(engine, rng, "layer", np.float32(rng.normal(1, 2, dims)), rms=rms)


@pytest.mark.parametrize(("kind", "fields"), KINDS[2:])
@both_layouts
@pytest.mark.parametrize(
    "dims", [(9, 6, 1), (2, 2, 15), (3, 16, 16), (2, 34, 131), (2, 270, 7), (1, 2, 8300)]
)
def test_channel_norms(engine, rng, kind, fields, layout, dims):
    check_every_pass(engine, rng, kind, np.float32(rng.normal(1, 2, dims)), layout, **fields)


@every_kind
@pytest.mark.parametrize("layout", ["bacd", "adcb", "abdc", "aBcd8b", "any"])
def test_other_layouts(engine, rng, kind, fields, layout):
    check_every_pass(engine, rng, kind, np.float32(rng.normal(size=(2, 4, 3, 5))), layout, **fields)


@pytest.mark.parametrize("groups", [1, 6])
def test_one_group_and_one_each(engine, rng, groups):
    x = np.float32(rng.normal(size=(20, 6, 3, 3)))
    check_every_pass(engine, rng, "group", x, "nhwc", groups=groups, epsilon=0.5)


@every_kind
@pytest.mark.parametrize(("scale", "shift"), [(True, False), (False, True), (False, False)])
def test_optional_weights(engine, rng, kind, fields, scale, shift):
    x = np.float32(rng.normal(size=(5, 10)))
    check_every_pass(engine, rng, kind, x, scale=scale, shift=shift, **fields)


@every_kind
@both_layouts
def test_large_means_and_constant_data(engine, rng, kind, fields, layout):
    outlier = rng.normal(1e3, 1, (2, 4, 301))
    outlier[..., 0] = 0
    for x in (
        np.broadcast_to([50000, 50001, 50002, 50003], (2, 2, 4)),
        rng.normal(1e6, 1, (2, 4, 301)),
        outlier,
        np.full((2, 4, 37), 12345.678),
        np.full((2, 4, 37), 1e15 if fields.get("rms") else 2.0**100),
    ):
        check_every_pass(engine, rng, kind, np.float32(x), layout, backward=False, **fields)


@every_kind
@both_layouts
def test_nan_spoils_only_its_own_statistic(engine, rng, kind, fields, layout):
    x = np.float32(rng.normal(size=(2, 4, 19)))
    x[0, 0, 18] = x[1, 1, 0] = np.nan
    check_every_pass(engine, rng, kind, x, layout, backward=False, **fields)


@every_kind
@both_layouts
def test_post_ops_and_types(engine, rng, kind, fields, layout):
    x = rng.normal(size=(3, 6, 11)).astype(np.float16)
    weights, diff, wanted = operands(rng, kind, x, **fields)
    relu, y = dnn.PostOp.eltwise("relu"), wanted["dst"]
    for dtype, post_ops, expected, tolerance, old in [
        ("f16", [], y, 2**-10, {}),
        ("f32", [relu], np.maximum(y, 0), 1e-6, {}),
        ("f32", [dnn.PostOp.sum(), relu], np.maximum(y + diff, 0), 1e-6, {"dst": diff}),
    ]:
        dst = dnn.MemoryDesc(x.shape, dtype, layout)
        desc = DESCS[kind](prop_kind="forward_training", src=md(x, layout), dst=dst, **fields)
        attr = dnn.Attr(post_ops=post_ops)
        check(engine, desc, attr, expected=expected, tolerance=tolerance, src=x, **weights, **old)


@every_kind
def test_in_place(engine, rng, kind, fields):
    x = np.float32(rng.normal(size=(30, 6, 70)))
    weights, diff, wanted = operands(rng, kind, x, **fields)
    args = {name: np.float32(value) for name, value in (wanted | weights).items()}
    for prop_kind, source, result in [
        ("forward_training", "src", "dst"),
        ("backward", "diff_dst", "diff_src"),
    ]:
        desc = DESCS[kind](prop_kind=prop_kind, src=md(x), **fields)
        for pd in accepting(dnn.PrimitiveDesc(engine, desc)):
            args |= {"src": x.copy(), "diff_dst": diff.copy()}
            args[result] = args[source]
            dnn.Primitive(pd).execute(dnn.Stream(engine), **{name: args[name] for name in pd.args})
            for name in {*pd.args} & {*wanted}:
                assert_close(args[name], wanted[name], 4e-6, name)


def test_an_empty_batch_gives_zeros(engine):
    x, ones, zeros = np.zeros((0, 3, 2), np.float32), np.ones(3), np.zeros(3)
    desc = dnn.BatchNormDesc(prop_kind="forward_training", src=md(x))
    check(engine, desc, expected={"mean": zeros, "variance": zeros}, src=x, scale=ones, shift=ones)
    desc = dnn.BatchNormDesc(prop_kind="backward", src=md(x))
    inputs = {"src": x, "diff_dst": x, "scale": ones, "mean": ones, "variance": ones}
    check(engine, desc, expected={"diff_scale": zeros, "diff_shift": zeros}, **inputs)


def test_refusals():
    src = dnn.MemoryDesc((2, 6))
    for desc, words in [
        (dnn.LayerNormDesc(src=dnn.MemoryDesc(())), "at least 1"),
        (dnn.BatchNormDesc(src=dnn.MemoryDesc((3,))), "at least 2"),
        (dnn.GroupNormDesc(src=src, groups=4), "groups"),
        (dnn.GroupNormDesc(src=src, groups=0), "groups"),
        (dnn.LayerNormDesc(src=src, epsilon=-1), "epsilon"),
    ]:
        pd = dnn.PrimitiveDesc(dnn.Engine(), desc)
        assert pd.init() == "invalid_arguments"
        assert words in pd.explain()
