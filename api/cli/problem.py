"""A problem as plain data: what benchdnn's notation and oneDNN's logs are read into."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from primdnn import Attr, DataType, Descriptor, MemoryDesc

_ONEDNN_TYPE = re.compile(r"[su](2|4|16|32|64)|f64|tf32|f[48]_e[0-9]m[0-9]|e8m0|nf4|bin|boolean")


class InputError(ValueError):
    """Text or a file that cannot be read. The message is one line, with the place and cause."""


class UnsupportedError(InputError):
    """Text that oneDNN would accept, but that asks for something that primdnn lacks."""


@dataclass(frozen=True)
class Tensor:
    """The arguments of a `MemoryDesc`. A layout of `packed` awaits the descriptor in `packed`."""

    dims: tuple[int, ...]
    dtype: str = "f32"
    layout: str | None = None
    strides: tuple[int, ...] | None = None
    packed: MemoryDesc | None = None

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
class Settings:
    """How benchdnn's options ask for a problem to be run. Implementations match by a substring."""

    check: bool = False
    seconds: float | None = None
    only_impls: tuple[str, ...] = ()
    skipped_impls: tuple[str, ...] = ()

    def admits(self, impl_name: str) -> bool:
        """Whether an implementation may run."""
        is_wanted = not self.only_impls or any(part in impl_name for part in self.only_impls)
        return is_wanted and not any(part in impl_name for part in self.skipped_impls)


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
    settings: Settings = Settings()
    # Why it cannot run. Such a problem has no tensors.
    skip_reason: str = ""
    # The descriptor itself, where our own log spells it out.
    described: tuple[Descriptor, Attr] | None = None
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
        if self.kind not in ("conv", "deconv", "ip", "matmul") or "weights" not in self.tensors:
            return 0
        dims = self.tensors["weights"].dims
        return dims[-2] if self.kind == "matmul" else math.prod(dims[1:])

    @property
    def flops(self) -> int:
        """Multiplies and adds by the textbook method; 0 for a primitive that memory bounds."""
        if self.kind == "attention" and not self.described:
            products = 5 if self.direction.startswith("backward") else 2
            return 2 * products * self.tensors["query"].size * self.tensors["key"].dims[-2]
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


def parse_float(text: str, what: str, *, finite: bool = True) -> float:
    """A number, which is never NaN."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if math.isnan(value) or (finite and math.isinf(value)) or "_" in text:
        raise InputError(f"{what} must be a {'finite ' * finite}number, not {quote(text)}")
    return value


def parse_dtype(text: str) -> str:
    """One of the library's data types."""
    if text not in list(DataType):
        error = UnsupportedError if _ONEDNN_TYPE.fullmatch(text) else InputError
        raise error(f"data type {quote(text)} is not one of {', '.join(DataType)}")
    return text
