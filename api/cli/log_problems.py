"""The problem that one execution line of a oneDNN log describes."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from primdnn._spelling import read_spelled
from primdnn.engine.errors import Error

from .attributes import parse_eltwise, parse_post_ops, parse_quantization
from .log_rnn import read_rnn
from .log_tensors import Operand, as_tensor, read_operands
from .problem import InputError, Problem, Step, Tensor, parse_dtype, parse_float, parse_int, quote
from .shapes import parse_dims, parse_image, parse_shape

_KINDS = {
    "convolution": "conv",
    "pooling": "pool",
    "deconvolution": "deconv",
    "inner_product": "ip",
    "gemm_api": "matmul",
    "logsoftmax": "softmax",
    "layer_normalization": "layer_norm",
    "batch_normalization": "batch_norm",
    "group_normalization": "group_norm",
}
# These allow a library liberties, or tell where rows start, and ask nothing of it.
_HARMLESS_ATTRIBUTES = {"scratchpad", "scratchpad-mode", "fpmath", "fpmath-mode", "deterministic"}
_HARMLESS_ATTRIBUTES |= {"acc-mode", "lda", "ldb", "ldc"}
# `attr-post-ops:sum+eltwise_relu` since oneDNN 2.3, and `post_ops:'sum;eltwise_relu;';` before.
_ATTRIBUTE = re.compile(r"(?:attr-)?([^:;\s]+):?(?:'([^']*)'|([^;\s]*))")
# Before oneDNN 1.2, a normalization's flags were a number with these bits.
_FLAG_BITS = {"G": 1, "S": 2, "R": 4}
_MAX_SOURCES = 4096


class Line(NamedTuple):
    """The fields of an execution line that say what ran."""

    primitive: str
    impl: str
    direction: str
    tensors: str
    attributes: str
    auxiliary: str
    shapes: str


_Dims = dict[str, tuple[int, ...]]
_Auxiliary = dict[str, str]
_Fields = tuple[_Dims, dict[str, Any]]


def _algorithm(auxiliary: _Auxiliary) -> str:
    if "alg" not in auxiliary:
        raise InputError("the line names no algorithm")
    return auxiliary["alg"].partition("_")[2]


def _dims(text: str) -> tuple[int, ...]:
    """Read `2x3x4x5`, or the older `mb2ic3ih4iw5` and `x5`."""
    if text.startswith("mb"):
        return parse_image(text).dims["src"]
    return parse_dims(text.removeprefix("x"))


def _same_dims(text: str) -> _Dims:
    return dict.fromkeys(("src", "dst"), _dims(text))


def _sources(text: str) -> list[tuple[int, ...]]:
    """Read `2x3:2x1`. Some releases add a space and the result's dims."""
    return [parse_dims(part) for part in text.partition(" ")[0].split(":")]


def _source_count(auxiliary: _Auxiliary) -> int:
    count = parse_int(auxiliary["num"], "the number of sources")
    if not 0 < count <= _MAX_SOURCES:
        raise InputError(f"{count} sources are outside the limits of 1 to {_MAX_SOURCES}")
    return count


def _benchdnn(kind: str, text: str, auxiliary: _Auxiliary) -> _Fields:
    shape = parse_shape(kind, text)
    return shape.dims, shape.window


def _pool(text: str, auxiliary: _Auxiliary) -> _Fields:
    shape, algorithm = parse_shape("pool", text), _algorithm(auxiliary)
    algorithm = "avg_exclude_padding" if algorithm == "avg" else algorithm
    return shape.dims, shape.window | {"algorithm": algorithm}


def _matmul(text: str, auxiliary: _Auxiliary) -> _Fields:
    if old := re.fullmatch(r"(?:m?b([0-9]+))?m([0-9]+)n([0-9]+)k([0-9]+)", text):
        batch, (m, n, k) = f"{old[1]}x" if old[1] else "", old.groups()[1:]
        text = f"{batch}{m}x{k}:{batch}{k}x{n}"
    return parse_shape("matmul", text).dims, {}


def _eltwise(text: str, auxiliary: _Auxiliary) -> _Fields:
    name, keys = _algorithm(auxiliary), [key for key in ("alpha", "beta") if key in auxiliary]
    values = tuple(parse_float(auxiliary[key], key, finite=False) for key in keys)
    step = parse_eltwise(name, values or None)
    alpha, beta = (*step.values, None, None)[:2]
    fields = {"algorithm": step.algorithm, "alpha": alpha, "beta": beta}
    return _same_dims(text), fields | {"use_dst": name.endswith("_use_dst_for_bwd")}


def _softmax(text: str, auxiliary: _Auxiliary) -> _Fields:
    dims = _same_dims(text)
    channels = min(len(dims["src"]) - 1, 1)  # MKL-DNN 0.x does not give the axis
    axis = parse_int(auxiliary.get("axis", str(channels)), "the axis")
    return dims, {"axis": axis, "log": "log" in auxiliary.get("alg", "")}


def _binary(text: str, auxiliary: _Auxiliary) -> _Fields:
    sources = _sources(text)
    if len(sources) != 2 or len(sources[0]) != len(sources[1]):
        raise InputError("binary needs two sources of one rank")
    dims = {"src0": sources[0], "src1": sources[1], "dst": tuple(map(max, *sources))}
    return dims, {"algorithm": _algorithm(auxiliary)}


def _concat(text: str, auxiliary: _Auxiliary) -> _Fields:
    sources = _sources(text)
    if "axis" in auxiliary or "num" not in auxiliary:
        axis = parse_int(auxiliary.get("axis", ""), "the axis")
    else:  # the oldest logs give only the result's dims, so the sources share its channels evenly
        dst, count = sources[0], _source_count(auxiliary)
        axis = min(len(dst) - 1, 1)
        sizes = ((dst[axis] + index) // count for index in range(count))
        sources = [(*dst[:axis], size, *dst[axis + 1 :]) for size in sizes]
    if any(axis >= len(dims) for dims in sources):
        raise InputError(f"axis {axis} is beyond the sources' dims")
    dst = (*sources[0][:axis], sum(dims[axis] for dims in sources), *sources[0][axis + 1 :])
    return {f"src{i}": dims for i, dims in enumerate(sources)} | {"dst": dst}, {"axis": axis}


def _sum(text: str, auxiliary: _Auxiliary) -> _Fields:
    names = [f"src{index}" for index in range(_source_count(auxiliary))]
    return dict.fromkeys((*names, "dst"), _dims(text)), {}


def _reduction(text: str, auxiliary: _Auxiliary) -> _Fields:
    src, dst = (parse_dims(part) for part in text.partition(":")[::2])
    axes = tuple(i for i, (a, b) in enumerate(zip(src, dst, strict=False)) if a != b)
    fields: dict[str, Any] = {"algorithm": _algorithm(auxiliary), "axes": axes}
    if fields["algorithm"].startswith("norm"):
        fields["p"] = parse_float(auxiliary.get("p", "2"), "p", finite=False)
        fields["epsilon"] = parse_float(auxiliary.get("eps", "0"), "eps")
    return {"src": src, "dst": dst}, fields


def _resampling(text: str, auxiliary: _Auxiliary) -> _Fields:
    dims = parse_image(text).dims
    return dims, {"algorithm": _algorithm(auxiliary), "output_size": dims["dst"][2:]}


def _select(text: str, auxiliary: _Auxiliary) -> _Fields:
    sources = _sources(text)
    if len(sources) != 3 or len({len(dims) for dims in sources}) != 1:
        raise InputError("select needs three sources of one rank")
    names = ("src0", "src1", "condition")
    return dict(zip(names, sources, strict=True)) | {"dst": tuple(map(max, *sources))}, {}


def _prelu(text: str, auxiliary: _Auxiliary) -> _Fields:
    src, weights = (parse_dims(part) for part in text.partition(":")[::2])
    return {"src": src, "weights": weights, "dst": src}, {}


def _lrn(text: str, auxiliary: _Auxiliary) -> _Fields:
    image, _, window = text.partition("ls")
    size, _, beta = window.partition("beta")  # MKL-DNN 0.x gives neither
    fields = {"size": parse_int(size or "5", "ls"), "beta": parse_float(beta or "0.75", "beta")}
    return _same_dims(image), fields | {"algorithm": _algorithm(auxiliary)}


def _shuffle(text: str, auxiliary: _Auxiliary) -> _Fields:
    dims, axis = _same_dims(text), parse_int(auxiliary.get("axis", ""), "the axis")
    # oneDNN gives the size of a group, and we take their number.
    size = parse_int(auxiliary.get("group", auxiliary.get("group_size", "")), "the group")
    if axis >= len(dims["src"]) or not size or dims["src"][axis] % size:
        raise InputError(f"groups of {size} do not divide axis {axis}")
    return dims, {"axis": axis, "groups": dims["src"][axis] // size}


def _norm(text: str, auxiliary: _Auxiliary) -> _Fields:
    flags = auxiliary.get("flags", "")
    fields = {"scale": "C" in flags or "S" in flags, "shift": "H" in flags or "S" in flags}
    fields |= {"rms": True} if "M" in flags else {}
    if text.startswith("g"):
        shape = parse_image(text)
        return shape.dims, shape.window | fields
    return _same_dims(text), fields


_READERS: dict[str, Callable[[str, _Auxiliary], _Fields]] = {
    **{kind: functools.partial(_benchdnn, kind) for kind in ("conv", "deconv", "ip", "reorder")},
    **dict.fromkeys(("layer_norm", "batch_norm", "group_norm"), _norm),
    "pool": _pool,
    "matmul": _matmul,
    "eltwise": _eltwise,
    "softmax": _softmax,
    "binary": _binary,
    "concat": _concat,
    "sum": _sum,
    "reduction": _reduction,
    "resampling": _resampling,
    "select": _select,
    "prelu": _prelu,
    "lrn": _lrn,
    "shuffle": _shuffle,
}


def read_problem(line: Line) -> Problem:
    """The problem, or an `InputError` that says why the line cannot run."""
    auxiliary = dict(word.partition(":")[::2] for word in line.auxiliary.split())
    if "desc" in auxiliary:
        return _spelled_out(line, auxiliary["desc"])
    primitive = line.primitive.removesuffix("_v2")
    kind = "select" if auxiliary.get("alg") == "binary_select" else _KINDS.get(primitive, primitive)
    if kind == "rnn":
        operands = read_operands(line.tensors, line.impl)
        return read_rnn(line.shapes, line.direction, auxiliary, operands)
    if kind not in _READERS:
        raise InputError(f"replay has no primitive {quote(line.primitive)}")
    operands = read_operands(line.tensors, line.impl)
    _fill_in_auxiliary(auxiliary, primitive, operands)
    dims, options = _READERS[kind](line.shapes, auxiliary)
    tensors = _tensors(kind, dims, operands)
    if line.direction != "undef":
        options["prop_kind"] = line.direction
    flags, fused = auxiliary.get("flags", ""), []
    if kind == "batch_norm" and line.direction.startswith("forward"):
        # For us the direction decides whether the statistics are given or computed.
        options["prop_kind"] = "forward_inference" if "G" in flags else "forward_training"
        fused = [Step("add", operand=tensors["src"])] if "A" in flags else []
    if kind == "batch_norm" and ("R" in flags or "A" in flags):
        fused.append(Step("relu"))
    problem = Problem(kind, line.shapes, tensors, options, tuple(fused))
    return _with_attributes(problem, line.attributes)


def _spelled_out(line: Line, text: str) -> Problem:
    """Our own log spells out a descriptor that oneDNN's notation cannot express."""
    try:
        desc, attr = read_spelled(text)
    except Error as error:
        raise InputError(str(error)) from None
    # The tensors only tell the problem's size and types.
    types = re.findall(r"(?<!\S)\w+:(\w+):", line.tensors)
    sizes = (parse_dims(part) if part else () for part in line.shapes.split(":"))
    tensors = {
        f"argument{index}": Tensor(dims, parse_dtype(dtype))
        for index, (dims, dtype) in enumerate(zip(sizes, types, strict=False))
    }
    options = {} if line.direction == "undef" else {"prop_kind": line.direction}
    return Problem(desc.kind, line.shapes, tensors, options, described=(desc, attr))


def _fill_in_auxiliary(auxiliary: _Auxiliary, primitive: str, operands: dict[str, Operand]) -> None:
    """Adds what some releases say elsewhere, or in another form."""
    if primitive == "logsoftmax":
        auxiliary["alg"] = "softmax_log"
    if primitive == "sum":
        auxiliary.setdefault("num", str(sum(name[3:].isdigit() for name in operands)))
    if auxiliary.get("flags", "").isdigit():
        bits = parse_int(auxiliary["flags"], "the flags")
        auxiliary["flags"] = "".join(flag for flag, bit in _FLAG_BITS.items() if bits & bit)


def _tensors(kind: str, dims: _Dims, operands: dict[str, Operand]) -> dict[str, Tensor]:
    if "bias" in operands and "weights" in dims:
        dst = dims["dst"]
        mask = parse_int(operands["bias"].bias_mask or str(1 << len(dst) - 1), "the bias mask")
        broadcast = tuple(size if mask >> axis & 1 else 1 for axis, size in enumerate(dst))
        dims["bias"] = broadcast if kind == "matmul" else dst[1:2]
    if kind in ("sum", "concat") and "src" in operands:  # the oldest logs describe only the first
        operands = dict.fromkeys(dims, operands["src"]) | operands
    if kind == "select" and "src2" in operands:
        operands = {**operands, "condition": replace(operands["src2"], dtype="bool")}
    if missing := [name for name in dims if name not in operands]:
        raise InputError(f"the line does not describe {missing[0]}")
    return {name: as_tensor(kind, name, operands[name], dims[name]) for name in dims}


def _with_attributes(problem: Problem, text: str) -> Problem:
    kind, tensors = problem.kind, problem.tensors
    for name, value in _attributes(text):
        if name == "oscale":  # before oneDNN 3, one scale stood for those of all arguments
            name, value = "scales", ("wei:" if "weights" in tensors else "src:") + value
        if name == "post-ops":
            post_ops = problem.post_ops + parse_post_ops(value, tensors["dst"])
            problem = replace(problem, post_ops=post_ops)
        elif name == "scales":
            scales = {**problem.scales, **parse_quantization(value, kind, tensors)}
            problem = replace(problem, scales=scales)
        elif name == "zero-points":
            problem = replace(problem, zero_points=parse_quantization(value, kind, tensors))
        elif name not in _HARMLESS_ATTRIBUTES:
            raise InputError(f"unknown attribute {quote(f'{name}:{value}')}")
    return problem


def _attributes(text: str) -> Iterator[tuple[str, str]]:
    """Each attribute's name and value, in the spelling of oneDNN 3."""
    for match in _ATTRIBUTE.finditer(text):
        name, quoted, value = match[1].replace("_", "-"), match[2], match[3]
        if quoted is not None and name == "post-ops":
            value = "+".join(filter(None, quoted.split(";")))
        elif quoted is not None:
            # Both sources of a binary primitive were called src.
            value = re.sub("^(src:[^+]*\\+)src:", r"\1src1:", quoted.replace("_", "+"))
        yield name, value
