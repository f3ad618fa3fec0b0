"""Reading the executions in an `ONEDNN_VERBOSE` log, in its v0 and v1 formats."""

import functools
import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from .attributes import eltwise_values, parse_post_ops, parse_quantization
from .problem import InputError, Problem, Step, Tensor, parse_dtype, parse_float, parse_int, quote
from .shapes import parse_dims, parse_image, parse_shape

MAX_FILE_BYTES = 1 << 30

# The marker need not start the line: a program's own output may lack its newline.
_MARKER = re.compile(r"\b(?:onednn|dnnl|mkldnn)_verbose\s*,|onednn_verbose,")
_VERSION_OR_TIMESTAMP = re.compile(r"v[01]|[0-9.e+]+")
_OTHER_EVENTS = ("info", "create", "common", "error", "warn", "debuginfo", "ukernel", "graph")
_TENSOR = re.compile(r"([a-z_]+?[0-9]*)[_:]([a-z]+[0-9]+\w*|undef|boolean):(\w*):(\w*):([^:]*)(.*)")
_NAMES = {"wei": "weights", "bia": "bias", "data": "src"}
_KINDS = {
    "convolution": "conv",
    "pooling": "pool",
    "deconvolution": "deconv",
    "inner_product": "ip",
    "logsoftmax": "softmax",
    "layer_normalization": "layer_norm",
    "batch_normalization": "batch_norm",
    "group_normalization": "group_norm",
}
# These allow a library liberties, and ask nothing of it.
_HARMLESS_ATTRIBUTES = {"attr-scratchpad", "attr-fpmath", "attr-deterministic", "attr-acc-mode"}


@dataclass
class Execution:
    """A problem, and the time in seconds that the log gives on each line that ran it."""

    primitive: str
    problem: Problem
    seconds: dict[int, float] = field(default_factory=dict)


@dataclass
class Log:
    """The distinct executions in order, why other lines cannot run, and what oneDNN ran on."""

    executions: list[Execution] = field(default_factory=list)
    refused: dict[int, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)


def read_log(lines: Iterable[str]) -> Log:
    """Collect the executions. Other programs' output and oneDNN's other events are passed over."""
    log = Log()
    distinct: dict[tuple[str, ...], Execution] = {}
    for number, line in enumerate(lines, 1):
        for entry in _MARKER.split(line)[1:]:
            fields = [part.strip() for part in entry.split(",")]
            try:
                _read_entry(fields, number, log, distinct)
            except InputError as error:
                log.refused[number] = str(error)
    log.executions = list(distinct.values())
    return log


def _read_entry(
    fields: list[str], number: int, log: Log, distinct: dict[tuple[str, ...], Execution]
) -> None:
    while fields and _VERSION_OR_TIMESTAMP.fullmatch(fields[0]):
        del fields[0]
    if fields[:2] == ["graph", "exec"]:
        raise InputError("a graph partition, which is not a primitive")
    if fields[:1] == ["primitive"]:
        del fields[0]
    event = fields[0] if fields else ""
    if event == "info":
        pairs = (part.partition(":") for part in fields)
        log.settings.update({key: value for key, _, value in pairs if key in ("nthr", "isa")})
    if event.startswith(_OTHER_EVENTS) or event.startswith("exec:check"):
        return
    if event.partition(":")[0] != "exec":
        raise InputError(f"unknown event {quote(event)}")
    if len(fields) != 10:
        raise InputError(f"an exec line has 9 fields after `exec`, and this has {len(fields) - 1}")
    _, engine, primitive, _, *description, time = fields
    if engine.partition(":")[0] != "cpu":
        raise InputError(f"ran on {quote(engine)}, not on a CPU")
    seconds = parse_float(time, "the time") / 1e3
    if seconds < 0:
        raise InputError(f"the time {quote(time)} is negative")
    key = (primitive, *description)
    if key not in distinct:
        distinct[key] = Execution(primitive, _problem(*key))
    distinct[key].seconds[number] = seconds


@dataclass(frozen=True)
class _Operand:
    """A tensor as the log gives it, without dims."""

    dtype: str
    was_any: bool
    tag: str
    strides: str
    bias_mask: str


def _operands(text: str) -> dict[str, _Operand]:
    found: list[tuple[str, _Operand]] = []
    for word in text.split():
        match = _TENSOR.fullmatch(word)
        if not match:
            raise InputError(f"cannot read the tensor {quote(word)}")
        name, dtype, properties, form, tag, rest = match.groups()
        name = name.removeprefix("diff_")
        name = _NAMES.get(name, name)
        if dtype != "undef" and name not in ("ws", "stats", "diff"):
            strides = rest[1:].partition(":")[0] if rest.count(":") > 1 else ""
            was_any = "a" in properties or form != "blocked"
            mask = rest.partition("_mask")[2]
            found.append((name, _Operand(parse_dtype(dtype), was_any, tag, strides, mask)))
    operands = dict(reversed(found))
    sources = [operand for name, operand in found if name == "src"]
    operands.update({f"src{i}": operand for i, operand in enumerate(sources)} | operands)
    if sources:
        operands.setdefault("dst", sources[0])
    return operands


def _tensor(kind: str, name: str, operand: _Operand, dims: tuple[int, ...]) -> Tensor:
    """Keep the layouts that the program chose. Where oneDNN chose, so do we."""
    if name == "bias":
        return Tensor(dims, operand.dtype)
    is_blocked = not operand.tag.islower()
    if kind == "reorder":
        if not operand.tag:
            raise InputError(f"{name} is in a layout private to oneDNN")
    elif operand.was_any or is_blocked or len(operand.tag) != len(dims):
        return Tensor(dims, operand.dtype, "any")
    if operand.strides and not is_blocked:
        signs = (-1 if part.startswith("-") else 1 for part in operand.strides.split("x"))
        sizes = parse_dims(re.sub("(^|x)-", r"\1", operand.strides))
        return Tensor(dims, operand.dtype, strides=tuple(map(operator.mul, signs, sizes)))
    swap = str.maketrans("ab", "ba") if (kind, name) == ("deconv", "weights") else {}
    return Tensor(dims, operand.dtype, operand.tag.translate(swap))


_Dims = dict[str, tuple[int, ...]]
_Auxiliary = dict[str, str]
_Fields = tuple[_Dims, dict[str, Any]]


def _algorithm(auxiliary: _Auxiliary) -> str:
    if "alg" not in auxiliary:
        raise InputError("the line names no algorithm")
    return auxiliary["alg"].partition("_")[2]


def _benchdnn(kind: str, text: str, auxiliary: _Auxiliary) -> _Fields:
    shape = parse_shape(kind, text)
    algorithm = {"algorithm": _algorithm(auxiliary)} if kind == "pool" else {}
    return shape.dims, shape.window | algorithm


def _eltwise(text: str, auxiliary: _Auxiliary) -> _Fields:
    name, use_dst, _ = _algorithm(auxiliary).partition("_use_dst_for_bwd")
    values = (parse_float(auxiliary.get(key, "0"), key) for key in ("alpha", "beta"))
    alpha, beta = (*eltwise_values(name, tuple(values)), None, None)[:2]
    fields = {"algorithm": name, "alpha": alpha, "beta": beta, "use_dst": bool(use_dst)}
    return parse_shape("eltwise", text).dims, fields


def _softmax(text: str, auxiliary: _Auxiliary) -> _Fields:
    axis = parse_int(auxiliary.get("axis", ""), "the axis")
    return parse_shape("softmax", text).dims, {
        "axis": axis,
        "log": "log" in auxiliary.get("alg", ""),
    }


def _binary(text: str, auxiliary: _Auxiliary) -> _Fields:
    sources = [parse_dims(part) for part in text.partition(" ")[0].split(":")]
    if len(sources) != 2 or len(sources[0]) != len(sources[1]):
        raise InputError("binary needs two sources of one rank")
    dims = {"src0": sources[0], "src1": sources[1], "dst": tuple(map(max, *sources))}
    return dims, {"algorithm": _algorithm(auxiliary)}


def _concat(text: str, auxiliary: _Auxiliary) -> _Fields:
    sources = [parse_dims(part) for part in text.partition(" ")[0].split(":")]
    axis = parse_int(auxiliary.get("axis", ""), "the axis")
    if any(axis >= len(dims) for dims in sources):
        raise InputError(f"axis {axis} is beyond the sources' dims")
    dst = (*sources[0][:axis], sum(dims[axis] for dims in sources), *sources[0][axis + 1 :])
    return {f"src{i}": dims for i, dims in enumerate(sources)} | {"dst": dst}, {"axis": axis}


def _reduction(text: str, auxiliary: _Auxiliary) -> _Fields:
    src, dst = (parse_dims(part) for part in text.partition(":")[::2])
    axes = tuple(i for i, (a, b) in enumerate(zip(src, dst, strict=False)) if a != b)
    fields: dict[str, Any] = {"algorithm": _algorithm(auxiliary), "axes": axes}
    if fields["algorithm"].startswith("norm"):
        fields["p"] = parse_float(auxiliary.get("p", "2"), "p")
        fields["epsilon"] = parse_float(auxiliary.get("eps", "0"), "eps")
    return {"src": src, "dst": dst}, fields


def _resampling(text: str, auxiliary: _Auxiliary) -> _Fields:
    dims = parse_image(text).dims
    return dims, {"algorithm": _algorithm(auxiliary), "output_size": dims["dst"][2:]}


def _norm(kind: str, text: str, auxiliary: _Auxiliary) -> _Fields:
    flags = auxiliary.get("flags", "")
    shape = parse_shape(kind, text) if kind == "layer_norm" else parse_image(text)
    fields = {"scale": "C" in flags or "S" in flags, "shift": "H" in flags or "S" in flags}
    return shape.dims, shape.window | fields | ({"rms": True} if "M" in flags else {})


_READERS: dict[str, Callable[[str, _Auxiliary], _Fields]] = {
    **{
        kind: functools.partial(_benchdnn, kind)
        for kind in ("conv", "deconv", "pool", "ip", "matmul", "reorder", "sum")
    },
    **{kind: functools.partial(_norm, kind) for kind in ("layer_norm", "batch_norm", "group_norm")},
    "eltwise": _eltwise,
    "softmax": _softmax,
    "binary": _binary,
    "concat": _concat,
    "reduction": _reduction,
    "resampling": _resampling,
}


def _problem(
    primitive: str, direction: str, tensors: str, attributes: str, auxiliary: str, text: str
) -> Problem:
    kind = _KINDS.get(primitive.removesuffix("_v2"), primitive.removesuffix("_v2"))
    if kind not in _READERS:
        raise InputError(f"replay has no primitive {quote(primitive)}")
    extras = dict(word.partition(":")[::2] for word in auxiliary.split())
    if primitive == "logsoftmax":
        extras["alg"] = "softmax_log"
    dims, options = _READERS[kind](text, extras)
    operands = _operands(tensors)
    if kind == "sum":
        dims = {name: dims["dst"] for name in sorted(operands) if name != "src"}
    if "bias" in operands and "weights" in dims:
        mask = parse_int(operands["bias"].bias_mask or "2", "the bias mask")
        broadcast = tuple(size if mask >> i & 1 else 1 for i, size in enumerate(dims["dst"]))
        dims["bias"] = broadcast if kind == "matmul" else dims["dst"][1:2]
    if missing := [name for name in dims if name not in operands]:
        raise InputError(f"the line does not describe {missing[0]}")
    if direction != "undef":
        options["prop_kind"] = direction
    flags = extras.get("flags", "")
    if kind == "batch_norm" and direction.startswith("forward"):
        # For us the direction decides whether the statistics are given or computed.
        options["prop_kind"] = "forward_inference" if "G" in flags else "forward_training"
    if "A" in flags:
        raise InputError("a batch normalization fused with an addition")
    described = {name: _tensor(kind, name, operands[name], dims[name]) for name in dims}
    post_ops = (Step("relu"),) if "R" in flags else ()
    return _with_attributes(Problem(kind, text, described, options, post_ops), attributes)


def _with_attributes(problem: Problem, text: str) -> Problem:
    for word in text.split():
        name, _, value = word.partition(":")
        if name == "attr-post-ops":
            problem = replace(problem, post_ops=parse_post_ops(value, problem.tensors["dst"]))
        elif name in ("attr-scales", "attr-oscale"):
            if name == "attr-oscale":  # before v3, one scale stood for those of all arguments
                value = ("wei:" if "weights" in problem.tensors else "src:") + value
            problem = replace(
                problem, scales=parse_quantization(value, problem.kind, problem.tensors)
            )
        elif name == "attr-zero-points":
            axes = parse_quantization(value, problem.kind, problem.tensors)
            problem = replace(problem, zero_points=axes)
        elif name not in _HARMLESS_ATTRIBUTES and not word.startswith("scratchpad_mode:"):
            raise InputError(f"unknown attribute {quote(word)}")
    return problem
