"""A problem as plain data: what benchdnn's notation and oneDNN's logs are read into."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from primdnn import DataType


class InputError(ValueError):
    """Text or a file that cannot be read. The message is one line, with the place and cause."""


@dataclass(frozen=True)
class Tensor:
    """The arguments of a `MemoryDesc`."""

    dims: tuple[int, ...]
    dtype: str = "f32"
    layout: str | None = None
    strides: tuple[int, ...] | None = None

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.dims)


@dataclass(frozen=True)
class Step:
    """A post-op: `sum` with its scale and zero point, or binary with an operand, or eltwise."""

    algorithm: str
    values: tuple[float, ...] = ()
    operand: Tensor | None = None


@dataclass(frozen=True)
class Problem:
    """One primitive on one set of shapes. `tensors` and `options` are its descriptor's fields."""

    kind: str
    text: str
    tensors: Mapping[str, Tensor]
    options: Mapping[str, Any] = field(default_factory=dict)
    post_ops: tuple[Step, ...] = ()
    scales: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    zero_points: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    name: str = ""
    repeats: int = 1
    # `file:line: ` for one from a batch file.
    origin: str = field(default="", compare=False)

    @property
    def direction(self) -> str:
        """The propagation kind, or `forward` for a primitive that has none."""
        return str(self.options.get("prop_kind", "forward"))

    @property
    def dtypes(self) -> str:
        """The data types as `--dt` spells them."""
        types = [tensor.dtype for name, tensor in self.tensors.items() if name != "bias"]
        return ":".join(types if len(set(types)) > 1 else types[:1])

    @property
    def reduction(self) -> int:
        """How many products make one output of the forward pass; 0 if it has no weights."""
        if "weights" not in self.tensors:
            return 0
        dims = self.tensors["weights"].dims
        return dims[-2] if self.kind == "matmul" else math.prod(dims[1:])

    @property
    def flops(self) -> int:
        """Multiplies and adds by the textbook method; 0 for a primitive that memory bounds."""
        if self.kind == "attention":
            return 4 * self.tensors["query"].size * self.tensors["key"].dims[-2]
        if not self.reduction:
            return 0
        return 2 * self.reduction * self.tensors["src" if self.kind == "deconv" else "dst"].size

    @property
    def nbytes(self) -> int:
        """The size of all tensors together."""
        return sum(t.size * DataType(t.dtype).size for t in self.tensors.values())

    def rate(self, seconds: float) -> str:
        """The speed of a run that took this long, with its unit."""
        if self.flops:
            return f"{self.flops / seconds / 1e9:.1f} GFLOP/s"
        return f"{self.nbytes / seconds / 1e9:.1f} GB/s" if self.nbytes else ""


def quote(text: str) -> str:
    """Text from a user, short and escaped so that it fits a one-line message."""
    return repr(text if len(text) <= 100 else text[:97] + "...")


def parse_int(text: str, what: str) -> int:
    """A decimal integer that is not negative and fits 64 bits."""
    if not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise InputError(f"{what} must be a whole number of at most 18 digits, not {quote(text)}")
    return int(text)


def parse_float(text: str, what: str) -> float:
    """A finite number."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or "_" in text:
        raise InputError(f"{what} must be a finite number, not {quote(text)}")
    return value


def parse_dtype(text: str) -> str:
    """One of the library's data types."""
    if text not in list(DataType):
        raise InputError(f"data type {quote(text)} is not one of {', '.join(DataType)}")
    return text
