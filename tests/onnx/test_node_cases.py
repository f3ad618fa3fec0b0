"""ONNX's own node tests, which its package generates. None may give a wrong answer."""

import warnings
from collections import Counter

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import primdnn as dnn

RANDOM = {"RandomUniformLike", "RandomNormalLike", "RandomUniform", "RandomNormal", "Bernoulli"}


def as_feed(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def assert_same(actual, expected, case):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, case)
    else:
        expected = as_feed(expected)
        assert actual.shape == expected.shape
        if expected.dtype.kind in "OUS":
            assert actual.tolist() == expected.tolist()
            return
        assert actual.dtype == expected.dtype
        if any(node.op_type in RANDOM for node in case.model.graph.node):
            return
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
            return
        # The expected values of 16-bit floats were themselves rounded at each step.
        rtol = {"bfloat16": 2**-5, "float16": 2**-8}.get(expected.dtype.name, case.rtol)
        wide = complex if expected.dtype.kind == "c" else float
        actual, expected = actual.astype(wide), expected.astype(wide)
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        atol = max(case.atol, largest * (1e-6 if rtol == case.rtol else rtol / 4))
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


def outcome(case):
    """native, reference or refused. Raises for a wrong answer."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", dnn.PerformanceWarning)
        try:
            model = dnn.onnx.load(case.model)
            for inputs, expected in case.data_sets:
                names = [each.name for each in case.model.graph.input]
                outputs = model.run(dict(zip(names, map(as_feed, inputs), strict=False)))
                assert_same(outputs, list(expected), case)
        except dnn.UnimplementedError:
            return "refused"
    return "reference" if any(w.category is dnn.PerformanceWarning for w in caught) else "native"


def test_node_cases():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    counts, wrong = Counter(), {}
    for case in cases:
        try:
            counts[outcome(case)] += 1
        except (AssertionError, dnn.Error) as error:
            wrong[case.name] = str(error)[:200]
    assert wrong == {}
    assert counts["native"] >= 1500 and counts["native"] + counts["reference"] >= 2000, counts
