"""benchdnn's options and batch files: a stream of words in, problems out."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from .attributes import expand_tag, parse_post_ops, parse_quantization
from .problem import InputError, Problem, Tensor, parse_dtype, parse_int, quote
from .shapes import parse_shape, split_name
from .textfile import read_lines

MAX_FILE_BYTES = 16 << 20
MAX_NESTING = 32
MAX_WORDS = 1_000_000
MAX_PROBLEMS = 200_000

_COMMON = ("mb", "dt", "stag", "dtag", "attr-post-ops", "attr-scales", "attr-zero-points")
_WEIGHTED = (*_COMMON, "wtag", "bia-dt")
OPTIONS = {
    "conv": (*_WEIGHTED, "dir", "alg"),
    "deconv": (*_WEIGHTED, "dir", "alg"),
    "pool": (*_COMMON, "tag", "dir", "alg"),
    "matmul": _WEIGHTED,
    "ip": (*_WEIGHTED, "dir"),
    "reorder": (*_COMMON, "sdt", "ddt"),
}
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
_WORD = re.compile(r'#.*|(?:"[^"]*"|[^\s#])+')


def read_problems(kind: str, words: Iterable[str], *, default_batch: int = 2) -> list[Problem]:
    """The problems that a benchdnn command line names.

    An option holds until it is given again or `--reset`, and a list such as `--dt=f32,bf16`
    gives each problem once per value. Options after the last problem apply to all of them.
    """
    words = list(_with_values(kind, words))
    end = len(words)
    while end and words[end - 1].startswith("-") and not words[end - 1].startswith("--batch="):
        end -= 1
    earlier = {word.partition("=")[0] for word in words[:end]}
    for word in words[end:]:
        if word == "--reset" or earlier & {word.partition("=")[0], "--reset"}:
            raise InputError(f"{quote(word)} has no problem after it to apply to")
    reader = _Reader(kind, default_batch)
    for word in words[end:] + words[:end]:
        reader.read(word, (), "")
    return reader.problems


def _with_values(kind: str, words: Iterable[str]) -> Iterator[str]:
    """Joins `--mb 1` into `--mb=1`."""
    names, rest = {f"--{name}" for name in ("batch", *OPTIONS[kind])}, iter(words)
    for word in rest:
        if word not in names:
            yield word
        elif (value := next(rest, "-")).startswith("-"):
            raise InputError(f"{word} needs a value")
        else:
            yield f"{word}={value}"


class _Reader:
    def __init__(self, kind: str, default_batch: int) -> None:
        self.kind = kind
        self.default_batch = default_batch
        self.options: dict[str, list[str]] = {}
        self.problems: list[Problem] = []
        self.words = 0

    def read(self, word: str, open_files: tuple[Path, ...], origin: str) -> None:
        self.words += 1
        if self.words > MAX_WORDS:
            raise InputError(f"more than the limit of {MAX_WORDS} words in all")
        name, equals, value = word.partition("=")
        if not word.startswith("-"):
            self._add_problem(word, origin)
        elif word == "--reset":
            self.options.clear()
        elif name == "--batch" and value:
            self._read_file(Path(value), open_files)
        elif equals and name.startswith("--") and name[2:] in OPTIONS[self.kind]:
            self.options[name[2:]] = value.split(",")
            for choice in self.options[name[2:]]:
                _check_option(self.kind, name[2:], choice)
        elif word != f"--{self.kind}":
            known = ", ".join(f"--{option}=" for option in ("batch", *OPTIONS[self.kind]))
            raise InputError(f"{self.kind} has no option {quote(word)}; it takes {known}, --reset")

    def _add_problem(self, word: str, origin: str) -> None:
        if len(self.problems) + math.prod(map(len, self.options.values())) > MAX_PROBLEMS:
            raise InputError(f"more than the limit of {MAX_PROBLEMS} problems")
        for choices in itertools.product(*self.options.values()):
            options = {name: v for name, v in zip(self.options, choices, strict=True) if v}
            try:
                problem = _problem(self.kind, word, options, self.default_batch)
            except InputError as error:
                raise InputError(f"problem {quote(word)}: {error}") from None
            self.problems.append(replace(problem, origin=origin))

    def _read_file(self, path: Path, open_files: tuple[Path, ...]) -> None:
        """A name is looked up beside the files that led to it, and then in the current folder."""
        places = [parent.parent / path for parent in reversed(open_files)]
        try:
            path = next((place for place in places if place.exists()), path)
            if any(path.resolve() == parent.resolve() for parent in open_files):
                raise InputError(f"batch file {path} includes itself")
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"batch file {quote(str(path))}: {error}") from None
        if len(open_files) >= MAX_NESTING:
            raise InputError(f"batch files nest deeper than the limit of {MAX_NESTING}")
        continued = ""
        lines = read_lines(path, MAX_FILE_BYTES)
        for number, line in enumerate(lines, 1):
            origin = f"{path}:{number}: "
            for word in _WORD.findall(line):
                if word.startswith("#"):
                    break
                if word.endswith("\\"):
                    continued += word[:-1]
                    continue
                try:
                    self.read(continued + word, (*open_files, path), origin)
                except InputError as error:
                    raise InputError(f"{origin}{error}") from None
                continued = ""
        if continued:
            raise InputError(f"{path}:{len(lines)}: the file ends after a continuation backslash")


def _choose(option: str, value: str, choices: Mapping[str, str]) -> str:
    key = value.lower().removeprefix("pooling_").removeprefix("convolution_")
    if key not in choices:
        raise InputError(f"--{option} must be one of {', '.join(choices)}, not {quote(value)}")
    return choices[key]


def _direction(kind: str, value: str) -> str:
    return _choose("dir", value, _POOL_DIRECTIONS if kind == "pool" else _DIRECTIONS)


def _algorithm(kind: str, value: str) -> str:
    return _choose("alg", value, _POOL_ALGORITHMS if kind == "pool" else _CONV_ALGORITHMS)


def _dtypes(kind: str, value: str) -> dict[str, str]:
    names = ("src", "weights", "dst") if "wtag" in OPTIONS[kind] else ("src", "dst")
    types = [parse_dtype(part) for part in value.split(":")]
    if len(types) not in (1, len(names)):
        raise InputError(f"--dt takes one type, or {':'.join(names)}, not {quote(value)}")
    return dict(zip(names, itertools.cycle(types)))


def _check_option(kind: str, name: str, value: str) -> None:
    """Refuse a bad value on its own line, where that can be done without a problem."""
    checks = {"dir": _direction, "alg": _algorithm, "dt": _dtypes}
    if value and name in checks:
        checks[name](kind, value)
    elif value and name == "mb":
        parse_int(value, "--mb")
    elif value not in ("", "undef") and name.endswith("dt"):
        parse_dtype(value)


def _layout(kind: str, name: str, tag: str | None, rank: int) -> str | None:
    if tag is None:
        is_plain = kind == "reorder" or (kind, name) == ("pool", "src")
        return None if is_plain else "any"
    return expand_tag(tag, rank)


def _problem(kind: str, word: str, options: Mapping[str, str], default_batch: int) -> Problem:
    text, name, repeats = split_name(word)
    shape = parse_shape(kind, text, int(options.get("mb", 0)), default_batch)
    types = _dtypes(kind, options.get("dt", "f32"))
    types.update({t: options[t[0] + "dt"] for t in ("src", "dst") if t[0] + "dt" in options})
    tag = options.get("tag")
    tensors = {
        t: Tensor(
            dims,
            parse_dtype(types[t]),
            _layout(kind, t, options.get(t[0] + "tag", tag if t == "src" else None), len(dims)),
        )
        for t, dims in shape.dims.items()
    }
    fields = dict(shape.window)
    direction = options.get("dir", "fwd_b" if kind in ("conv", "deconv", "ip") else "fwd_d")
    if "dir" in OPTIONS[kind]:
        fields["prop_kind"] = _direction(kind, direction)
    if "alg" in OPTIONS[kind]:
        fields["algorithm"] = _algorithm(
            kind, options.get("alg", "max" if kind == "pool" else "auto")
        )
    bias_type = options.get("bia-dt", "f32" if direction.lower().endswith("b") else "undef")
    if bias_type != "undef" and fields.get("prop_kind") != "backward_data":
        dst_dims = shape.dims["dst"]
        tensors["bias"] = Tensor((dst_dims[-1 if kind == "matmul" else 1],), bias_type)
    return Problem(
        kind,
        text,
        tensors,
        fields,
        name=name,
        repeats=repeats,
        post_ops=parse_post_ops(options.get("attr-post-ops", ""), tensors["dst"]),
        scales=parse_quantization(options.get("attr-scales", ""), kind, tensors),
        zero_points=parse_quantization(options.get("attr-zero-points", ""), kind, tensors),
    )
