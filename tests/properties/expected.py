"""Inputs for a problem, and the range in which each output must lie.

Values are small integers and scales are powers of two, so most steps are exact in f32. An error is
allowed only from the first step that is not, and ties in the last rounding are thereby checked.
"""

import numpy as np

import primdnn as dnn
from tests.oracles.eltwise import eltwise
from tests.oracles.rounding import random_values, stored
from tests.properties.draws import ACTIVATIONS
from tests.properties.problems import BINARY

QUANTIZATION = {"scale": "scales", "zero_point": "zero_points"}


def outputs_of(pd):
    return pd.selection.problem.outputs


def random_inputs(rng, pd, problem):
    """Each in the type and with the repeats that its descriptor has."""
    inputs, outputs = {}, outputs_of(pd)
    has_sum = any(op.kind == "sum" for op in pd.attr.post_ops)
    for name, desc in pd.args.items():
        if name == "scratchpad" or (name in outputs and not (has_sum and name == outputs[0])):
            continue
        if name.endswith("_scale"):
            inputs[name] = 2.0 ** rng.integers(-2, 2, desc.dims)
        elif name.endswith("_zero_point"):
            inputs[name] = rng.integers(0, 9, desc.dims)
        elif desc.dtype.is_integer:
            inputs[name] = random_values(rng, desc.dims, desc.dtype)
        else:
            inputs[name] = np.array(rng.integers(-4, 5, desc.dims), np.float64)
            if name == problem.nan and desc.size and rng.random() < 0.15:
                inputs[name].flat[rng.choice([0, -1, rng.integers(desc.size)])] = np.nan
    inputs |= problem.special(rng, inputs)
    for name, value in inputs.items():
        desc = pd.args[name]
        first = tuple(slice(None) if stride else slice(1) for stride in desc.strides or ())
        inputs[name] = np.broadcast_to(stored(value, desc.dtype)[first], desc.dims)
    return inputs


class Expected:
    def __init__(self, pd, problem, inputs):
        self.pd, self.problem, self.inputs = pd, problem, inputs
        self.outputs = outputs_of(pd)
        self.real = {name: self._real(name, value) for name, value in inputs.items()}
        with np.errstate(all="ignore"):
            raw = problem.oracle(self.real)
        self.raw = raw if isinstance(raw, dict) else {self.outputs[0]: raw}

    def check(self, impl_name, results):
        tolerance = 2e-5 if impl_name.startswith("winograd") else self.problem.tolerance
        for name in {*results} - {"workspace"}:
            value, dtype = np.asarray(self.raw[name], np.float64), self.pd.args[name].dtype
            assert results[name].shape == value.shape
            error = tolerance * np.abs(value[np.isfinite(value)]).max(initial=self.problem.least)
            with np.errstate(all="ignore"):
                if name == self.outputs[0]:
                    value, error = self._finish(value, error, dtype)
                low, high = (np.float64(stored(value + e, dtype)) for e in (-error, error))
                actual = np.float64(results[name])
                if dtype == "bool":  # a value that may be zero may be false
                    low, high = np.float64(~(np.abs(value) <= error)), np.maximum(low, high)
            wrong = ~((low <= actual) & (actual <= high) | np.isnan(low) & np.isnan(actual))
            assert not wrong.any(), (
                f"{name} of {impl_name} is wrong at {wrong.sum()} of {wrong.size} places, first "
                f"{np.argwhere(wrong)[0]}: {actual[wrong][:4]} is not {value[wrong][:4]}"
            )

    def _spread(self, name, suffix, absent):
        axes = getattr(self.pd.attr, QUANTIZATION[suffix]).get(name)
        if axes is None:
            return absent
        dims = self.pd.args[name].dims
        shape = [n if {axis, axis - len(dims)} & {*axes} else 1 for axis, n in enumerate(dims)]
        return np.float64(self.inputs[f"{name}_{suffix}"].reshape(shape))

    def _real(self, name, codes):
        codes = np.asarray(codes, np.float64)
        if name in self.outputs:
            return codes
        return (codes - self._spread(name, "zero_point", 0)) * self._spread(name, "scale", 1)

    def _finish(self, value, error, dtype):
        """Bias, post-ops and quantization, with a bound on the error."""
        result, attr = self.outputs[0], self.pd.attr
        if attr == dnn.Attr(scratchpad=attr.scratchpad) and "bias" not in self.real:
            return value, error

        def rounded(value, error, slack=0):
            value = np.asarray(value, np.float64)
            inexact = (error > 0) | (np.float32(value) != value) | (slack > 0)
            error = error + inexact * 2.0**-22 * np.abs(value) + slack
            return value, np.where(np.isfinite(value) & np.isfinite(error), error, 0)

        value, error = rounded(value, error)
        if "bias" in self.real and self.pd.desc.kind != "rnn":
            bias = self.real["bias"]
            if self.pd.desc.kind != "matmul":
                bias = bias.reshape(-1, *[1] * (value.ndim - 2))
            value, error = rounded(value + bias, error)
        for index, op in enumerate(attr.post_ops):
            if op.kind == "sum":
                value, error = rounded(
                    value + op.scale * (self.real[result] - op.zero_point), error
                )
            elif op.kind == "binary":
                other = self.real[f"post_op_{index}"]
                stretch = np.abs(other) if op.algorithm == "mul" else 1
                value, error = rounded(BINARY[op.algorithm](value, other), error * stretch)
            else:
                key = tuple(v for v in (op.algorithm, op.alpha, op.beta) if v is not None)
                value = eltwise(op.algorithm, value, *key[1:])
                is_exact = op.algorithm in ("relu", "clip", "linear", "abs")
                slack = 0 if is_exact else 1e-6 * (1 + np.abs(value))
                value, error = rounded(value, error * ACTIVATIONS[key], slack)
        scale = self._spread(result, "scale", 1)
        if dtype.is_integer:
            value = np.where(np.isnan(value), 0, value)
        return rounded(value / scale + self._spread(result, "zero_point", 0), error / scale)
