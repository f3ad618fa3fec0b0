"""Runs a problem on every implementation, under the conditions that expose memory faults."""

import dataclasses

import numpy as np

import primdnn as dnn
from tests.guarded import guarded_memory


def md(array, layout=None):
    """The descriptor of an array's dims and type: as it lies, or in another layout."""
    if layout is None:
        return dnn.MemoryDesc.from_array(array)
    return dnn.MemoryDesc(array.shape, array.dtype, layout)


def accepting(pd, *, reference=True):
    """`pd.implementations()`, for a loop that must not pass by having nothing to do."""
    every = pd.implementations()
    fast = [each for each in every if each.impl_name != "ref:any"]
    assert fast or (reference and every and pd.impl), pd.explain()
    return every if reference else fast


def run_all(engine, desc, attr=None, *, hint=None, impl=None, **inputs):
    """Returns {impl_name: {output name: array}} for every implementation that accepts.

    `inputs` are arrays with the logical dims, or numbers; they are copied into the layouts that
    each implementation resolves. An output that is given, for a sum post-op, starts as that, and
    any other as NaN. Every buffer, and a scratchpad of the exact size, lies against a guard page.
    Each implementation runs against either guard, on all threads and on one, for the same bits.
    """
    attr = dataclasses.replace(attr or dnn.Attr(), scratchpad="user")
    first = dnn.PrimitiveDesc(engine, desc, attr, hint=hint, impl=impl)
    assert first.init() == dnn.Status.SUCCESS, first.explain()
    assert first.impl_name != "ref:any" or impl, first.explain()
    results = {}
    for pd in accepting(first):
        outputs = run(pd, inputs)
        for name, again in run(pd, inputs, at_end=False, threads=1).items():
            assert again.tobytes() == outputs[name].tobytes(), f"{pd.impl_name}: {name} varies"
        results[pd.impl_name] = outputs
    return results


def run(pd, inputs, *, at_end=True, threads=None, skew=0, in_place=()):
    """Runs one implementation between guard pages, and returns its outputs as row-major arrays.

    `in_place` maps an output to the input whose memory it takes.
    """
    stream = dnn.Stream(pd.engine, threads=threads)
    outputs = pd.selection.problem.outputs
    assert set(inputs) <= set(pd.args), f"unused: {set(inputs) - set(pd.args)}"
    args = {name: guarded_memory(desc, at_end, skew) for name, desc in pd.args.items()}
    for name, memory in args.items():
        if name in inputs or name not in (*outputs, "scratchpad"):
            value = np.asarray(inputs[name], memory.desc.dtype.numpy).reshape(memory.desc.dims)
            if memory.desc.strides is None:
                dnn.reorder(stream, value, memory)
            else:
                memory.numpy()[...] = value
    for output, source in dict(in_place).items():
        args[output] = args[source]
    before = {name: memory.raw().copy() for name, memory in args.items()}
    dnn.Primitive(pd).execute(stream, **args)

    results = {name: to_array(stream, args[name]) for name in outputs}
    for name, memory in args.items():
        if name in outputs and memory.desc.strides is not None:
            memory.numpy()[...] = dnn.Memory(memory.desc, buffer=before[name]).numpy()
        elif name in (*outputs, "scratchpad", *dict(in_place).values()):
            continue
        assert np.array_equal(memory.raw(), before[name]), f"{pd.impl_name} wrote into {name}"
    return results


def to_array(stream, memory):
    if memory.desc.strides is not None:
        return memory.numpy().copy()
    array = np.empty(memory.desc.dims, memory.desc.dtype.numpy)
    dnn.reorder(stream, memory, array)
    return array


def check(engine, desc, attr=None, *, expected, tolerance=0, hint=None, impl=None, **inputs):
    """Asserts that every implementation gives `expected`: an array for dst, or a dict of them.

    `tolerance` is a share of the largest finite expected value. NaN and infinities must match.
    """
    results = run_all(engine, desc, attr, hint=hint, impl=impl, **inputs)
    for impl_name, outputs in results.items():
        for name, wanted in (expected if isinstance(expected, dict) else {"dst": expected}).items():
            assert_close(outputs[name], wanted, tolerance, f"{name} of {impl_name}")
    return results


def check_exactly(engine, desc, attr=None, *, expected, **inputs):
    """`check`, for the very same values and types, which float64 may not hold."""
    for impl_name, outputs in run_all(engine, desc, attr, **inputs).items():
        for name, wanted in (expected if isinstance(expected, dict) else {"dst": expected}).items():
            actual, label = outputs[name], f"{name} of {impl_name} for {desc}"
            assert actual.dtype == wanted.dtype, label
            if not dnn.DataType(actual.dtype).is_integer:
                actual, wanted = np.float64(actual), np.float64(wanted)
            np.testing.assert_array_equal(actual, wanted, label, strict=True)


def assert_close(actual, expected, tolerance=0, label=""):
    with np.errstate(invalid="ignore"):
        actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape, f"{label}: {actual.shape} is not {expected.shape}"
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest, err_msg=label)
