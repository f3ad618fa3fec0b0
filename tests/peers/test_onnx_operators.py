"""Each native operator against ONNX Runtime, over types, shapes and opsets.

A model that ONNX's checker accepts must be right, natively or on the reference, unless that fails
on it. ONNX Runtime lacks many types, so it runs 16-bit floats as f32 and integers as s64.
"""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import primdnn as dnn
from tests.onnx.building import Builder, assert_close

pytestmark = pytest.mark.filterwarnings("ignore::primdnn.PerformanceWarning")
onnxruntime.set_default_logger_severity(4)
ENGINE = dnn.Engine(threads=1)
OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL

# Each type, what stands in for it, and the tolerance.
TYPES = {
    np.float32: (np.float32, 2e-5),
    np.float64: (np.float32, 2e-5),
    np.float16: (np.float32, 4e-3),
    ml_dtypes.bfloat16: (np.float32, 3e-2),
    np.int64: (np.int64, 0),
    np.int32: (np.int32, 0),
    np.int8: (np.int8, 0),
    np.uint8: (np.uint8, 0),
    np.bool_: (np.bool_, 0),
}
IMAGE = (2, 4, 5, 6)
ANY_SHAPE = [(3, 5), (), (0, 3)]
MATRICES = [(3, 5), (0, 5), (3, 0)]
IMAGES = [IMAGE, (0, 4, 5, 6)]
# Each takes a builder, an input, and `t(shape)`, which makes a positive constant of its type.
CASES = {}


def case(name, build, shapes, opsets=(22,)):
    CASES[name] = build, shapes, opsets


for op in """Abs Neg Not Ceil Floor Round Sign Relu Erf Exp Log Sqrt Reciprocal Sin Atan Cosh Tanh
    Sigmoid Softplus Softsign Mish HardSwish HardSigmoid LeakyRelu Elu Selu Celu Gelu Shrink
    ThresholdedRelu IsNaN IsInf Identity Shape Size Transpose Squeeze Dropout Clip""".split():  # noqa: SIM905
    case(op, lambda g, x, t, op=op: getattr(g, op)(x), ANY_SHAPE)
for (
    op
) in "Add Sub Mul Div Mod Pow Max Min Mean Sum Equal Less GreaterOrEqual And Xor PRelu".split():  # noqa: SIM905
    case(op, lambda g, x, t, op=op: getattr(g, op)(x, t(g.feeds[x].shape[-1:])), ANY_SHAPE)
for op in "Sum Mean Max Min Prod L1 L2 SumSquare LogSum LogSumExp".split():  # noqa: SIM905
    case(
        f"Reduce{op}",
        lambda g, x, t, op=op: getattr(g, f"Reduce{op}")(x, [-1]),
        MATRICES[: 2 if op == "Mean" else 3],
    )
    case(
        f"Reduce{op}-all",
        lambda g, x, t, op=op: getattr(g, f"Reduce{op}")(x, keepdims=0),
        [(2, 2), ()],
        (11,),
    )
for op in ("Softmax", "LogSoftmax", "Hardmax"):
    case(op, lambda g, x, t, op=op: getattr(g, op)(x, axis=1), IMAGES, (11, 22))
for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "MeanVarianceNormalization"):
    case(op, lambda g, x, t, op=op: getattr(g, op)(x), [IMAGE], (9, 13))
for op in ("MaxPool", "AveragePool", "LpPool"):
    for label, window in {
        "pads": {"pads": [0, 2, 1, 1]},
        "ceil": {"strides": [2, 2], "ceil_mode": 1, "pads": [0, 1, 0, 0]},
        "same": {"strides": [2, 1], "auto_pad": "SAME_LOWER"},
        "dilated": {"dilations": [2, 1]},
    }.items():
        case(
            f"{op}-{label}",
            lambda g, x, t, op=op, w=window: getattr(g, op)(x, kernel_shape=[2, 3], **w),
            IMAGES,
        )
for mode in ("constant", "edge", "reflect", "wrap"):
    case(f"Pad-{mode}", lambda g, x, t, m=mode: g.Pad(x, [1, -1, 0, 2], t(()), mode=m), [(3, 5)])
for mode in ("nearest", "linear", "cubic"):
    case(
        f"Resize-{mode}", lambda g, x, t, m=mode: g.Resize(x, "", [1, 1, 1.5, 0.5], mode=m), IMAGES
    )
    case(
        f"Resize-{mode}-sizes",
        lambda g, x, t, m=mode: g.Resize(x, "", "", [4, 7], mode=m),
        [(3, 5)],
    )
for mode in ("nearest", "linear"):
    case(
        f"Upsample-{mode}",
        lambda g, x, t, m=mode: g.Upsample(x, [1, 1, 2, 1.5], mode=m),
        [IMAGE],
        (9,),
    )
    case(
        f"Resize-10-{mode}",
        lambda g, x, t, m=mode: g.Resize(x, [1, 1, 2, 0.5], mode=m),
        [IMAGE],
        (10,),
    )
for to in (1, 2, 7, 9, 10):
    case(f"Cast-{to}", lambda g, x, t, to=to: g.Cast(g.Mul(x, x), to=to), [(3, 5), ()])

case("Fmod", lambda g, x, t: g.Mod(x, t(5), fmod=1), [(3, 5)])
case("Where", lambda g, x, t: g.Where([[True], [False], [True]], x, t(())), [(3, 5), ()])
case("Clip-inputs", lambda g, x, t: g.Clip(x, t(()), t(())), ANY_SHAPE)
case("Clip-7", lambda g, x, t: g.Clip(x, min=-1.0), ANY_SHAPE, (7,))
case("ArgMax", lambda g, x, t: g.ArgMax(x, axis=1, select_last_index=1), MATRICES[:2])
case("ArgMin", lambda g, x, t: g.ArgMin(x, axis=-1, keepdims=0), MATRICES[:2])
case("TopK", lambda g, x, t: g.TopK(x, [2], largest=0, outputs=2), MATRICES[:2])
case("TopK-0", lambda g, x, t: g.TopK(x, g.input([0]), outputs=2), MATRICES)
case("TopK-7", lambda g, x, t: g.TopK(x, k=2, outputs=2), MATRICES[:1], (7,))
case("CumSum", lambda g, x, t: g.CumSum(x, 1, exclusive=1, reverse=1), MATRICES)
case("Trilu", lambda g, x, t: g.Trilu(x, 1), MATRICES)
case("EyeLike", lambda g, x, t: g.EyeLike(x, k=1), MATRICES)
case("NonZero", lambda g, x, t: g.NonZero(x), MATRICES)
case("Compress", lambda g, x, t: g.Compress(x, [True, False, True], axis=1), MATRICES[:2])
case("OneHot", lambda g, x, t: g.OneHot(x, 4, [0.5, 2.0]), ANY_SHAPE)
case("Range", lambda g, x, t: g.Range(x, g.Mul(t(()), t(())), t(())), [()])
case("Tile", lambda g, x, t: g.Tile(x, [2, 3]), MATRICES)
case("Expand", lambda g, x, t: g.Expand(x, [2, 1, 1]), ANY_SHAPE)
case("Flatten", lambda g, x, t: g.Flatten(x, axis=0), ANY_SHAPE)
case("Reshape", lambda g, x, t: g.Reshape(x, [1, -1]), ANY_SHAPE)
case("Concat", lambda g, x, t: g.Concat(x, t((2, 5)), x, axis=0), MATRICES[:2])
case("Split", lambda g, x, t: g.Split(x, [0, 2, 3], axis=1, outputs=3), MATRICES[:2])
case("Split-7", lambda g, x, t: g.Split(x, split=[2, 3], axis=1, outputs=2), MATRICES[:1], (7,))
case("Slice", lambda g, x, t: g.Slice(x, [9, -9], [-9, 2], [0, 1], [-2, 1]), MATRICES)
case("Slice-7", lambda g, x, t: g.Slice(x, starts=[1], ends=[-1], axes=[1]), MATRICES, (7,))
case("Pad-7", lambda g, x, t: g.Pad(x, pads=[1, 0, 0, 2], value=2.0), MATRICES, (7,))
case("Dropout-7", lambda g, x, t: g.Dropout(x, ratio=0.5), ANY_SHAPE, (7,))
case("Gather", lambda g, x, t: g.Gather(x, [[-1, 0]], axis=1), MATRICES[:2])
case("Gather-none", lambda g, x, t: g.Gather(x, np.zeros(0, np.int32)), MATRICES)
case("GatherElements", lambda g, x, t: g.GatherElements(x, [[-1, 0]]), MATRICES[:1])
case("GatherND", lambda g, x, t: g.GatherND(x, [[[1, -1]], [[3, 0]]], batch_dims=1), [IMAGE])
for how in ("none", "add", "max"):
    case(
        f"ScatterND-{how}",
        lambda g, x, t, r=how: g.ScatterND(x, [[2], [0]], t((2, 5)), reduction=r),
        [(3, 5)],
    )
    case(
        f"ScatterElements-{how}",
        lambda g, x, t, r=how: g.ScatterElements(x, [[2, -3]], t((1, 2)), reduction=r),
        [(3, 5)],
    )
case("ReverseSequence", lambda g, x, t: g.ReverseSequence(x, [1, 2, 3, 3, 2]), [(3, 5)])
case("DepthToSpace", lambda g, x, t: g.DepthToSpace(x, blocksize=2), IMAGES)
case("SpaceToDepth", lambda g, x, t: g.SpaceToDepth(x, blocksize=2), [(1, 3, 4, 6)])
case("MatMul", lambda g, x, t: g.MatMul(x, t((g.feeds[x].shape[-1], 2))), [*MATRICES, (5,)])
case(
    "Gemm",
    lambda g, x, t: g.Gemm(x, t((2, g.feeds[x].shape[1])), t(2), transB=1, beta=2.0),
    MATRICES,
    (7, 22),
)
case("Einsum", lambda g, x, t: g.Einsum(x, t((2, 3)), equation="iij,ki"), [(3, 3, 4)])
case("Conv", lambda g, x, t: g.Conv(x, t((2, 2, 2, 3)), t(2), group=2, pads=[0, 1, 1, 2]), IMAGES)
case(
    "Conv-same",
    lambda g, x, t: g.Conv(x, t((2, 4, 2, 3)), strides=[2, 2], auto_pad="SAME_LOWER"),
    [IMAGE],
)
case(
    "ConvTranspose",
    lambda g, x, t: g.ConvTranspose(x, t((4, 3, 2, 3)), t(6), group=2, strides=[2, 1]),
    IMAGES,
)
case(
    "ConvTranspose-same",
    lambda g, x, t: g.ConvTranspose(x, t((4, 1, 3, 3)), strides=[2, 2], auto_pad="SAME_UPPER"),
    [IMAGE],
)
case(
    "ConvTranspose-shape",
    lambda g, x, t: g.ConvTranspose(x, t((4, 1, 3, 3)), strides=[2, 2], output_shape=[10, 12]),
    [IMAGE],
)
case(
    "MaxPool-indices",
    lambda g, x, t: g.MaxPool(x, kernel_shape=[2, 3], pads=[0, 1, 1, 2], outputs=2),
    [IMAGE],
)
case(
    "MaxPool-strided-indices",
    lambda g, x, t: g.MaxPool(
        x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, storage_order=1, outputs=2
    ),
    [IMAGE],
)
case(
    "BatchNormalization",
    lambda g, x, t: g.BatchNormalization(x, *[t(4) for _ in range(4)]),
    [*IMAGES, (3, 4)],
    (7, 9, 22),
)
case("InstanceNormalization", lambda g, x, t: g.InstanceNormalization(x, t(4), t(4)), IMAGES)
case(
    "GroupNormalization", lambda g, x, t: g.GroupNormalization(x, t(4), t(4), num_groups=2), [IMAGE]
)
case(
    "LayerNormalization",
    lambda g, x, t: g.LayerNormalization(x, t((5, 6)), t((5, 6)), axis=2),
    IMAGES,
)
case("LpNormalization", lambda g, x, t: g.LpNormalization(x, p=1), MATRICES[:2])
case("LRN", lambda g, x, t: g.LRN(x, size=3, alpha=0.5), [IMAGE])
case(
    "RoiAlign", lambda g, x, t: g.RoiAlign(x, t((2, 4)), [1, 0], output_height=2), [IMAGE], (10, 22)
)
case(
    "NonMaxSuppression",
    lambda g, x, t: g.NonMaxSuppression(x, t((2, 3, 40)), [9], [0.1], [1.5]),
    [(2, 40, 4)],
)
case("STFT", lambda g, x, t: g.STFT(x, 2, t(4)), [(2, 11, 1)])
case("Attention", lambda g, x, t: g.Attention(x, x, x, t((5, 5)), is_causal=1), [IMAGE], (23,))
for op, gates in {"RNN": 1, "GRU": 3, "LSTM": 4}.items():

    def recurrent(g, x, t, op=op, gates=gates):
        w, r = (g.Div(t((2, 2 * gates, n)), t((2, 2 * gates, n))) for n in (3, 2))
        lengths = np.array([4, 2], np.int32)
        options = {"hidden_size": 2, "direction": "bidirectional", "outputs": 2}
        return getattr(g, op)(x, w, r, "", lengths, **options)

    case(op, recurrent, [(4, 2, 3)], (7, 22))


def built(build, dtype, shape, opset, *, values_of):
    """The model in `dtype`, with numbers that `values_of` holds exactly."""
    g = Builder(opset)
    unit = 1 if np.dtype(values_of).kind in "biu" else 1 / 8

    def drawn(shape, low):
        count = np.prod(shape, dtype=int)
        numbers = g.rng.permutation(np.resize(np.arange(low, 4, unit), max(count, 64)))[:count]
        return (
            numbers.astype(int if unit == 1 else float)
            .reshape(shape)
            .astype(values_of)
            .astype(dtype)
        )

    outputs = build(g, g.input(drawn(shape, -3)), lambda shape: drawn(shape, 1))
    return g.model(*([outputs] if isinstance(outputs, str) else outputs)), g.feeds


def forms_of(model, feeds):
    """The model with its first input of a fixed shape, of any shape, and as a constant."""
    yield model, feeds
    (name, x), *rest = feeds.items()
    if x.dtype in (np.float32, np.int64):
        for axis, size in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
            size.dim_param = f"axis{axis}"
        yield model, feeds
        del model.graph.input[0]
        model.graph.initializer.append(onnx.numpy_helper.from_array(x, name))
        yield model, dict(rest)


def of_onnxruntime(model, feeds):
    return onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS).run(None, feeds)


def expected_of(build, dtype, shape, opset):
    """None if the model is invalid, or if ONNX Runtime cannot run it."""
    try:
        model, _ = built(build, dtype, shape, opset, values_of=dtype)
        inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        results = of_onnxruntime(*built(build, TYPES[dtype][0], shape, opset, values_of=dtype))
    except Exception:
        return None
    codes = [output.type.tensor_type.elem_type for output in inferred.graph.output]
    return results, [onnx.helper.tensor_dtype_to_np_dtype(code or 1) for code in codes]


@pytest.mark.parametrize("name", CASES)
def test_an_operator_agrees_with_onnxruntime(name):
    build, shapes, opsets = CASES[name]
    compared, wrong = 0, []
    for dtype, shape, opset in [(d, s, o) for d in TYPES for s in shapes for o in opsets]:
        if (found := expected_of(build, dtype, shape, opset)) is None:
            continue
        for model, feeds in forms_of(*built(build, dtype, shape, opset, values_of=dtype)):
            try:
                results = dnn.onnx.load(model, engine=ENGINE).run(feeds)
                assert [y.dtype for y in results] == found[1]
                if "linear" in name and results[0].dtype.kind in "iu":
                    # ONNX rounds an interpolated integer, and ONNX Runtime truncates it.
                    assert np.abs(results[0].astype(int) - found[0][0]).max(initial=0) <= 1
                else:
                    assert_close(results, found[0], TYPES[dtype][1])
                compared += 1
            except (AssertionError, dnn.Error) as error:
                if "onnx.reference failed" not in str(error):
                    wrong.append(
                        f"{dtype.__name__} {shape} {opset}: {' '.join(str(error).split())[:230]}"
                    )
    assert not wrong, "\n".join(wrong)
    assert compared


def microsoft(g, op_type, *inputs, **attrs):
    return getattr(g, op_type)(*inputs, domain="com.microsoft", **attrs)


def check_native(g, outputs, tolerance=2e-5):
    model = g.model(*([outputs] if isinstance(outputs, str) else outputs))
    results = dnn.onnx.load(model, engine=dnn.Engine(allow_reference=False)).run(g.feeds)
    assert_close(results, of_onnxruntime(model, g.feeds), tolerance)


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("past", [0, 2])
@pytest.mark.parametrize("padding", ["none", "ends", "ends and starts", "keys", "pairs"])
@pytest.mark.parametrize("op_type", ["Attention", "MultiHeadAttention"])
def test_microsofts_attention(op_type, padding, past, unidirectional):
    g, keys = Builder(), 3 + past
    masks = {"ends": [keys, 2], "keys": [[1] * keys, [1] * (keys - 1) + [0]]}
    masks["pairs"] = np.tril(np.ones((2, 3, keys)), 1)
    if op_type == "Attention" and not unidirectional:
        masks["ends and starts"] = [keys, 2, 1, 0]
    mask = g.input(np.array(masks[padding], np.int32)) if padding in masks else ""
    x, bias = g.input(g.normal(2, 3, 8)), g.normal(24)
    options = {"num_heads": 2, "unidirectional": unidirectional, "scale": 0.3}
    if op_type == "Attention":
        # It takes either a past or a bias for the scores.
        rest = [g.input(g.normal(2, 2, 2, past, 4))] if past else ["", g.normal(1, 2, 3, keys)]
        inputs, count = [x, g.normal(8, 24) / 2, bias, mask, *rest], 1 + bool(past)
    else:
        cached = [g.input(g.normal(2, 2, past, 4)) for _ in range(2 * bool(past))]
        inputs = [x, *g.normal(2, 2, 3, 8), bias, mask, g.normal(2, 2, 3, keys), *cached]
        count = 1 + len(cached)
    check_native(g, microsoft(g, op_type, *inputs, outputs=count, **options))


@pytest.mark.parametrize("positions", [[2], [[0, 1, 2], [5, 3, 1]]])
@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize(
    "options", [{}, {"interleaved": 1}, {"num_heads": 2, "rotary_embedding_dim": 4}]
)
def test_microsofts_rotary_embedding(positions, shape, options):
    g = Builder()
    tables = g.normal(2, 9, options.get("rotary_embedding_dim", 8) // 2)
    inputs = g.input(g.normal(*shape)), g.input(positions), *tables
    check_native(g, microsoft(g, "RotaryEmbedding", *inputs, **options))


@pytest.mark.parametrize("is_full", [False, True])
def test_microsofts_embedding(is_full):
    g = Builder()
    tokens, segments, positions = (
        g.input(g.rng.integers(0, n, (2, 3), np.int32)) for n in (9, 2, 5)
    )
    mask = np.array([[1, 1, 1], [1, 0, 0]], np.int32)
    inputs = [
        tokens,
        segments * is_full,
        g.normal(9, 8),
        g.normal(5, 8),
        g.normal(2, 8) if is_full else "",
    ]
    inputs += [*g.normal(2, 8), *([mask, positions] * is_full)]
    check_native(g, microsoft(g, "EmbedLayerNormalization", *inputs, outputs=3))
