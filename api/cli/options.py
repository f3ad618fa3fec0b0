"""benchdnn's options: which there are, and the problem that one value of each makes."""

import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from .attributes import parse_axes, parse_post_ops, parse_quantization
from .problem import (
    InputError,
    Problem,
    Settings,
    Tensor,
    UnsupportedError,
    parse_dtype,
    parse_float,
    parse_int,
    quote,
)
from .shapes import Shape, parse_dims, parse_shape, split_name
from .tags import in_letters, own_weights_tag, parse_layout, tag_rank

_COMMON = ("mb", "dt", "stag", "dtag", "strides")
_COMMON_ATTRIBUTES = ("attr-post-ops", "attr-scales", "attr-zero-points", "attr-oscale")
_WEIGHTED = (*_COMMON, *_COMMON_ATTRIBUTES, "wtag", "bia-dt")
# The options that describe a problem. A list of values gives a problem for each.
OPTIONS = {
    "conv": (*_WEIGHTED, "dir", "alg"),
    "deconv": (*_WEIGHTED, "dir", "alg"),
    "pool": (*_COMMON, *_COMMON_ATTRIBUTES, "tag", "dir", "alg"),
    "matmul": (*_WEIGHTED, "bia-mask"),
    "ip": (*_WEIGHTED, "dir"),
    "reorder": (*_COMMON, *_COMMON_ATTRIBUTES, "sdt", "ddt"),
}
# Those that say how to run a problem. Each has one value, which may hold commas.
SETTINGS = ("mode", "max-ms-per-prb", "match", "impl", "skip-impl")
SETTINGS_FOR_ALL = ("global-impl", "global-skip-impl")
# Those that ask for what primdnn lacks, each with the values that ask for nothing.
UNSUPPORTED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("attr", "attr-precomputed-reductions", "attr-rounding-mode"), ()),
    **dict.fromkeys(("buffer-prefix", "grouped", "lda", "ldb", "ldc"), ()),
    "attr-dropout": ("0",),
    "cold-cache": ("none",),
    "cross-engine": ("none",),
    "encoding": ("::",),
    "engine": ("cpu", "cpu:0"),
    "oflag": ("none",),
    "start": ("0",),
}
# `--reset` leaves these as they are.
GLOBAL = ("mode", "max-ms-per-prb", "cold-cache", "engine", "start", *SETTINGS_FOR_ALL)
# These steer benchdnn itself, or allow a library liberties, and leave the work as it is.
IGNORED = (
    *("allow-enum-tags-only", "allow-unimpl", "canonical", "mem-check", "mode-modifier"),
    *("attr-acc-mode", "attr-deterministic", "attr-fpmath", "attr-scratchpad", "def-scales"),
    *("attr-same-pd-check", "check-ref-impl", "fast-ref", "fast-ref-gpu"),
    *("cpu-isa-hints", "ctx-exe", "ctx-init", "execution-mode", "memory-kind", "stream-kind"),
    *("fix-times-per-prb", "num-streams", "repeats-per-prb", "perf-template", "summary", "verbose"),
    *(
        "runtime-dim-mask",
        "runtime-dims-masks",
        "runtime-m",
        "runtime-n",
        "runtime-k",
        "runtime-mb",
    ),
)

_FORWARD = {"fwd_d": "forward_training", "fwd_i": "forward_inference"}
_POOL_DIRECTIONS = {**_FORWARD, "bwd_d": "backward_data"}
_DIRECTIONS = {
    "fwd_b": "forward_training",
    **_POOL_DIRECTIONS,
    "bwd_w": "backward_weights",
    "bwd_wb": "backward_weights",
}
_CONV_ALGORITHMS = {"auto": "auto", "direct": "direct", "wino": "winograd", "winograd": "winograd"}
_POOL_ALGORITHMS = {
    "max": "max",
    "avg_np": "avg_exclude_padding",
    "avg_p": "avg_include_padding",
    "avg_exclude_padding": "avg_exclude_padding",
    "avg_include_padding": "avg_include_padding",
}
_CFG_TYPE = re.compile(r"f8_e[45]m[23]|bf16|[fsu](?:64|32|16|8|4)")


def types_of_cfg(cfg: str) -> str:
    """The `--dt` that an older benchdnn's `--cfg` stands for, as `u8:s8:u8` for `u8s8u8`."""
    # A suffix chose the test's data, and a fourth type is that of the sums.
    name = re.sub("_(wino|full|no_limits)$", "", cfg)
    types = _CFG_TYPE.findall(name)
    if "".join(types) != name:
        raise InputError(f"--cfg must be types such as f32 or u8s8u8, not {quote(cfg)}")
    return ":".join([*types[:2], *types[2:][-1:]])


def check_value(kind: str, name: str, value: str) -> None:
    """Refuse a bad value on its own line, where that can be done without a problem."""
    try:
        if value and name in _PARSERS:
            _PARSERS[name](kind, value)
        elif value not in ("", "undef") and name.endswith("dt"):
            parse_dtype(value)
    except UnsupportedError:
        pass  # each problem that it applies to is skipped


def _choose(option: str, value: str, choices: Mapping[str, str]) -> str:
    key = re.sub("^(pooling|convolution|deconvolution)_", "", value.lower())
    if key not in choices:
        raise InputError(f"--{option} must be one of {', '.join(choices)}, not {quote(value)}")
    return choices[key]


def _direction(kind: str, value: str) -> str:
    return _choose("dir", value, _POOL_DIRECTIONS if kind == "pool" else _DIRECTIONS)


def _algorithm(kind: str, value: str) -> str:
    return _choose("alg", value, _POOL_ALGORITHMS if kind == "pool" else _CONV_ALGORITHMS)


def _tensor_names(kind: str) -> tuple[str, ...]:
    return ("src", "weights", "dst") if "wtag" in OPTIONS[kind] else ("src", "dst")


def _dtypes(kind: str, value: str) -> dict[str, str]:
    names, types = _tensor_names(kind), [parse_dtype(part) for part in value.split(":")]
    if len(types) not in (1, len(names)):
        raise InputError(f"--dt takes one type, or {':'.join(names)}, not {quote(value)}")
    return dict(zip(names, itertools.cycle(types)))


def _checks(mode: str) -> bool:
    """Whether a mode compares results. Every run is timed."""
    if not set(mode.upper()) <= set("CPFRSBILO"):
        raise InputError(f"--mode must be C to check or P to time, not {quote(mode)}")
    if set(mode.upper()) & set("BIL"):
        raise UnsupportedError(f"--mode={mode} is not supported; C and P are")
    return "C" in mode.upper()


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"--match {quote(text)} is no regular expression: {error}") from None


_PARSERS: dict[str, Callable[[str, str], object]] = {
    "dir": _direction,
    "alg": _algorithm,
    "dt": _dtypes,
    "mb": lambda _, value: parse_int(value, "--mb"),
    "mode": lambda _, value: _checks(value),
    "match": lambda _, value: _pattern(value),
    "max-ms-per-prb": lambda _, value: parse_float(value, "--max-ms-per-prb"),
}


def make_problem(kind: str, word: str, options: Mapping[str, str], default_batch: int) -> Problem:
    """The problem that a descriptor names. If an option cannot be honoured, it only says why."""
    text, name, repeats = split_name(word)
    shape = parse_shape(kind, text, int(options.get("mb", 0)), default_batch)
    problem = Problem(kind, text, {}, name=name, repeats=repeats)
    try:
        for option, value in options.items():
            if option in UNSUPPORTED and value not in UNSUPPORTED[option]:
                raise UnsupportedError(f"{quote(f'--{option}={value}')} is not supported")
        return _with_options(problem, shape, options)
    except UnsupportedError as error:
        return replace(problem, skip_reason=str(error))


def _with_options(problem: Problem, shape: Shape, options: Mapping[str, str]) -> Problem:
    kind, fields = problem.kind, dict(shape.window)
    tensors = _tensors(kind, shape, options)
    direction = options.get("dir", "fwd_b" if kind in ("conv", "deconv", "ip") else "fwd_d")
    if "dir" in OPTIONS[kind]:
        fields["prop_kind"] = _direction(kind, direction)
    if "alg" in OPTIONS[kind]:
        default = "max" if kind == "pool" else "auto"
        fields["algorithm"] = _algorithm(kind, options.get("alg", default))
    bias_type = options.get("bia-dt", "f32" if direction.lower().endswith("b") else "undef")
    if bias_type != "undef" and fields.get("prop_kind") != "backward_data":
        tensors["bias"] = Tensor(_bias_dims(kind, shape, options), parse_dtype(bias_type))
    problem = replace(problem, tensors=tensors, options=fields, settings=_settings(options))
    return _with_attributes(problem, options)


def _with_attributes(problem: Problem, options: Mapping[str, str]) -> Problem:
    kind, tensors, direction = problem.kind, problem.tensors, problem.direction
    text = options.get("attr-scales", "")
    if options.get("attr-oscale", "none") != "none":  # one scale for the product of all
        text += f"+{'wei' if 'weights' in tensors else 'src'}:{options['attr-oscale']}"
    scales = parse_quantization(text, kind, tensors)
    zero_points = parse_quantization(options.get("attr-zero-points", ""), kind, tensors)
    result = tensors["src" if direction == "backward_data" else "dst"]
    post_ops = parse_post_ops(options.get("attr-post-ops", "").strip("'"), result)
    if direction == "backward_weights" and (scales or zero_points or post_ops):
        raise UnsupportedError("the weights' gradient takes no attributes")
    if direction == "backward_data" and {*scales, *zero_points} - {"weights"}:
        raise UnsupportedError("the data's gradient takes no quantization of src or dst")
    return replace(problem, post_ops=post_ops, scales=scales, zero_points=zero_points)


def _tensors(kind: str, shape: Shape, options: Mapping[str, str]) -> dict[str, Tensor]:
    types = _dtypes(kind, options.get("dt", "f32"))
    strides = dict(zip(_tensor_names(kind), options.get("strides", "").split(":"), strict=False))
    tensors = {}
    for name, dims in shape.dims.items():
        dtype = parse_dtype(options.get(f"{name[0]}dt", types[name]))
        tag = options.get(f"{name[0]}tag", options.get("tag") if name == "src" else None)
        if strides.get(name):
            steps = parse_dims(strides[name])
            if len(steps) != len(dims):
                raise UnsupportedError(f"--strides has {len(steps)} for {name}'s {len(dims)} dims")
            tensors[name] = Tensor(dims, dtype, strides=steps)
        else:
            tensors[name] = Tensor(dims, dtype, _layout(kind, name, tag, len(dims)))
    return tensors


def _layout(kind: str, name: str, tag: str | None, rank: int) -> str | None:
    if tag is None:
        is_plain = kind == "reorder" or (kind, name) == ("pool", "src")
        return None if is_plain else "any"
    if name == "weights" and "conv" in kind and tag_rank(tag) == rank + 1 and in_letters(tag):
        letters, transposed = in_letters(tag), kind == "deconv"
        if letters.islower() and (own := own_weights_tag(letters, rank, transposed=transposed)):
            return own
    return parse_layout(tag, rank)


def _bias_dims(kind: str, shape: Shape, options: Mapping[str, str]) -> tuple[int, ...]:
    dst = shape.dims["dst"]
    if "bia-mask" not in options:
        return (dst[-1 if kind == "matmul" else 1],)
    axes = parse_axes(options["bia-mask"], len(dst), len(dst) - 1)
    return tuple(size if axis in axes else 1 for axis, size in enumerate(dst))


def _settings(options: Mapping[str, str]) -> Settings:
    def names(option: str) -> tuple[str, ...]:
        listed = options.get(f"global-{option}", options.get(option, ""))
        return tuple(filter(None, listed.split(",")))

    limit = options.get("max-ms-per-prb")
    return Settings(
        check=_checks(options.get("mode", "")),
        seconds=None if limit is None else float(limit) / 1e3,
        only_impls=names("impl"),
        skipped_impls=names("skip-impl"),
    )
