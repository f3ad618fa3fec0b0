import pickle

import numpy as np
import pytest

import primdnn as dnn
from primdnn import functional as F
from tests.harness import accepting, assert_close, md, run, run_all
from tests.oracles.rnn import GATES, rnn

CELLS = [
    {"algorithm": "lstm"},
    {"algorithm": "gru"},
    {"algorithm": "gru", "reset_after": False},
    {"algorithm": "tanh"},
    {"algorithm": "relu"},
]
BF16 = dnn.DataType.BF16.numpy


def operands(rng, sizes, algorithm, direction="forward", dtype=np.float32, **_):
    steps, batch, channels, units = sizes
    rows = (1 + (direction == "both"), GATES[algorithm] * units)
    dims = {
        "src": (steps, batch, channels),
        "weights": (*rows, channels),
        "weights_state": (*rows, units),
        **dict.fromkeys(("bias", "bias_state"), rows),
        **dict.fromkeys(("state", "cell")[: 1 + (algorithm == "lstm")], (rows[0], batch, units)),
    }
    spread = {"weights": (channels or 1) ** -0.5, "weights_state": (units or 1) ** -0.5}
    return {n: rng.normal(0, spread.get(n, 1), shape).astype(dtype) for n, shape in dims.items()}


def describe(arrays, **fields):
    return dnn.RnnDesc(**{name: md(x) for name, x in arrays.items()} | fields)


def check_pass(engine, desc, arrays, expected, tolerance):
    args = dnn.PrimitiveDesc(engine, desc).args
    results = run_all(engine, desc, **{name: x for name, x in arrays.items() if name in args})
    for impl_name, outputs in results.items():
        for name in outputs.keys() - {"workspace"}:
            assert_close(outputs[name], expected[name], tolerance, f"{name} of {impl_name}")
    return results


def check_rnn(engine, rng, arrays, tolerance=5e-6, backward="backward", **fields):
    """Checks both passes. The backward one reads the workspace of the fast forward one."""
    desc = describe(arrays, prop_kind="forward_training", **fields)
    results = check_pass(engine, desc, arrays, rnn(**arrays, **fields), tolerance)
    fast, reference = results.values()
    assert_close(fast["workspace"], reference["workspace"], tolerance)
    gradients = {
        f"diff_{name}": rng.normal(size=x.shape).astype(x.dtype)
        for name, x in fast.items()
        if name != "workspace"
    }
    check_pass(
        engine,
        describe(arrays, prop_kind=backward, **fields),
        arrays | gradients | {"workspace": fast["workspace"]},
        rnn(**arrays, **gradients, **fields),
        2 * tolerance,
    )


@pytest.mark.parametrize("fields", CELLS)
@pytest.mark.parametrize(
    ("sizes", "direction"),
    [
        ((1, 1, 1, 1), "forward"),
        ((3, 1, 5, 150), "reverse"),
        ((3, 2, 17, 67), "both"),
        ((4, 7, 3, 16), "forward"),
        ((2, 51, 2, 9), "both"),
    ],
)
def test_sizes(engine, rng, fields, sizes, direction):
    fields = {**fields, "direction": direction}
    check_rnn(engine, rng, operands(rng, sizes, **fields), **fields)


@pytest.mark.parametrize("sizes", [(0, 2, 3, 4), (2, 0, 3, 4), (2, 2, 0, 4), (2, 2, 3, 0)])
def test_empty(engine, rng, sizes):
    check_rnn(engine, rng, operands(rng, sizes, "lstm"), algorithm="lstm")


@pytest.mark.parametrize("fields", CELLS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_nothing_past_a_length_counts(engine, rng, fields, dtype):
    fields = {**fields, "direction": "both" if dtype is np.int32 else "reverse"}
    arrays = operands(rng, (5, 4, 3, 18), **fields) | {"lengths": dtype([2, 5, 0, 1])}
    arrays["src"][np.arange(5)[:, None] >= arrays["lengths"]] = np.nan
    check_rnn(engine, rng, arrays, **fields)


@pytest.mark.parametrize("backward", ["backward_data", "backward_weights"])
def test_no_bias_and_no_state(engine, rng, backward):
    arrays = operands(rng, (3, 2, 4, 5), "lstm")
    arrays = {name: arrays[name] for name in ("src", "weights", "weights_state")}
    check_rnn(engine, rng, arrays, backward=backward, algorithm="lstm")


@pytest.mark.parametrize("algorithm", ["lstm", "gru"])
def test_bf16(engine, rng, algorithm):
    arrays = operands(rng, (4, 3, 10, 20), algorithm, dtype=BF16)
    check_rnn(engine, rng, arrays, 2**-8, algorithm=algorithm)


def test_saturated_gates(engine, rng):
    arrays = operands(rng, (2, 2, 1, 9), "lstm")
    arrays["src"][0] = [[1e30], [-1e30]]
    check_rnn(engine, rng, arrays, backward="backward_data", algorithm="lstm")


@pytest.mark.parametrize("fields", CELLS[:3])
def test_bits_depend_on_neither_threads_nor_batch(engine, rng, fields):
    arrays, results = operands(rng, (3, 14, 8, 200), **fields), []
    for threads, batch in ((1, 14), (2, 14), (5, 14), (2, 1), (3, 2), (2, 3)):
        part = {n: x[:, :batch] if n in ("src", "state", "cell") else x for n, x in arrays.items()}
        desc = describe(part, **fields, weights=md(part["weights"], "any"))
        pd = dnn.PrimitiveDesc(dnn.Engine(isa=engine.isa, threads=threads), desc)
        results.append(run(pd, part)["dst"][:, 0].tobytes())
    assert len(set(results)) == 1


def test_packed_weights_serve_any_length_and_batch(engine, rng):
    def layouts(sizes, **weights):
        desc = describe(
            operands(rng, sizes, "gru", "both"), algorithm="gru", direction="both", **weights
        )
        args = dnn.PrimitiveDesc(engine, desc).args
        return {name: args[name] for name in weights}

    free = {"weights": (2, 60, 7), "weights_state": (2, 60, 20)}
    free = {name: dnn.MemoryDesc(dims, "f32", "any") for name, dims in free.items()}
    packed = layouts((1, 1, 7, 20), **free)
    assert all(desc.packing for desc in packed.values())
    assert layouts((90, 33, 7, 20), **free) == layouts((2, 3, 7, 20), **packed) == packed


def test_prepared_and_pickled(rng):
    arrays = operands(rng, (6, 3, 7, 20), "lstm", "both")
    fields = {"algorithm": "lstm", "direction": "both"}
    expected = rnn(**arrays, **fields)["dst"]
    constants = {name: arrays[name] for name in ("weights", "weights_state")}
    desc = describe(arrays, **fields, **{name: md(x, "any") for name, x in constants.items()})
    layer = pickle.loads(pickle.dumps(dnn.prepare(desc, **constants)))
    assert layer.pd.args["weights"].packing.format == "transposed"
    assert_close(layer(**{n: x for n, x in arrays.items() if n not in constants}), expected, 5e-6)


def test_the_state_may_be_kept_in_place(engine, rng):
    arrays = operands(rng, (1, 2, 3, 40), "lstm")
    expected = rnn("lstm", **arrays)
    for pd in accepting(dnn.PrimitiveDesc(engine, describe(arrays, algorithm="lstm"))):
        results = run(pd, arrays, in_place={"dst_state": "state", "dst_cell": "cell"})
        for name, result in results.items():
            assert_close(result, expected[name], 5e-6)


@pytest.mark.parametrize(
    ("algorithm", "names"), [("lstm", "dst dst_state dst_cell"), ("gru", "dst dst_state")]
)
def test_function(rng, algorithm, names):
    arrays = operands(rng, (4, 2, 3, 5), algorithm)
    expected = rnn(algorithm, lengths=[4, 2], **arrays)
    given = [arrays.pop(name) for name in list(arrays)[:5]]
    results = F.rnn(*given, algorithm=algorithm, lengths=[4, 2], **arrays)
    for name, result in zip(names.split(), results, strict=True):
        assert_close(result, expected[name], 5e-6)

    out = np.full((4, 2, 5), 7, np.float32)
    with pytest.raises(dnn.InvalidArgumentsError, match=r"lengths\[1\] is 5, .* from 0 to 4"):
        F.rnn(*given, algorithm=algorithm, lengths=[4, 5], out=out)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("name", "dims", "dtype", "status"),
    [
        ("src", (4, 3), "f32", "invalid_arguments"),
        ("weights", (2, 15, 3), "f32", "invalid_arguments"),
        ("weights_state", (15, 5), "f32", "invalid_arguments"),
        ("weights_state", (1, 20, 5), "f32", "invalid_arguments"),
        ("bias_state", (15,), "f32", "invalid_arguments"),
        ("state", (1, 3, 5), "f32", "invalid_arguments"),
        ("cell", (1, 2, 5), "f32", "invalid_arguments"),
        ("lengths", (2,), "f32", "invalid_arguments"),
        ("dst", (4, 2, 10), "f32", "invalid_arguments"),
        ("weights", (1, 15, 3), "s8", "unimplemented"),
    ],
)
def test_refusals(rng, name, dims, dtype, status):
    arrays = operands(rng, (4, 2, 3, 5), "gru")
    desc = describe(arrays, algorithm="gru", **{name: dnn.MemoryDesc(dims, dtype)})
    pd = dnn.PrimitiveDesc(dnn.Engine(), desc)
    assert pd.init() == status
    assert name in pd.explain()


def test_a_hint_needs_a_workspace(engine, rng):
    arrays = operands(rng, (4, 2, 3, 5), "gru")
    backward = describe(arrays, algorithm="gru", prop_kind="backward")
    for prop_kind, status in (
        ("forward_training", "success"),
        ("forward_inference", "invalid_arguments"),
    ):
        hint = dnn.PrimitiveDesc(engine, describe(arrays, algorithm="gru", prop_kind=prop_kind))
        assert dnn.PrimitiveDesc(engine, backward, hint=hint).init() == status
