"""Our side of a call. A backward pass has no function, so it is a prepared layer."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import primdnn as dnn
from primdnn.cli.problem import Problem

from ..libraries import Loaded
from . import arguments, gradient_like

# The descriptor behind each function whose backward pass is timed.
DESCRIPTORS: dict[str, Any] = {
    "conv": dnn.ConvolutionDesc,
    "deconv": dnn.DeconvolutionDesc,
    "inner_product": dnn.InnerProductDesc,
    "resampling": dnn.ResamplingDesc,
    "max_pool": partial(dnn.PoolingDesc, algorithm="max"),
    "avg_pool": partial(dnn.PoolingDesc, algorithm="avg_include_padding"),
}
# The functions that take their tensors as one list.
JOINING = ("concat", "sum")


def load(problem: Problem, stream: dnn.Stream) -> Loaded:
    """The call, from arrays in to a new array out."""
    arrays, options = arguments(problem)
    if problem.direction != "forward":
        return _backward(problem, dict(zip(("src", "weights"), arrays, strict=False)), stream)
    function = getattr(dnn.functional, problem.name)
    inputs = [arrays] if problem.name in JOINING else arrays
    if problem.name == "top_k":
        return Loaded.returning(lambda: function(*inputs, **options)[0])
    return Loaded.returning(lambda: function(*inputs, **options))


def _backward(problem: Problem, inputs: dict[str, Any], stream: dnn.Stream) -> Loaded:
    """Every activation has the layout of `src`, as in PyTorch."""
    fields = {name: dnn.MemoryDesc.from_array(array) for name, array in inputs.items()}
    desc = DESCRIPTORS[problem.name](**fields, **problem.options)
    forward = dnn.prepare(replace(desc, prop_kind="forward_training"), stream=stream)
    known = {name: dnn.Memory(d) for name, d in forward.pd.args.items() if name not in inputs}
    inputs |= known | {"dst": np.empty_like(inputs["src"], shape=known["dst"].desc.dims)}
    inputs["diff_dst"] = gradient_like(forward(**inputs))
    desc = replace(desc, dst=dnn.MemoryDesc.from_array(inputs["diff_dst"]))
    backward = dnn.prepare(desc, stream=stream)
    needed = {name: array for name, array in inputs.items() if name in backward.pd.args}
    return Loaded.returning(lambda: backward(**needed), backward.pd.impl_name)
