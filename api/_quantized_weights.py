"""`QuantizedWeights` and `quantize_weights`: a matrix of 4-bit or 8-bit codes, scaled by group."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from primdnn._cache import CACHE
from primdnn._reorder import reorder
from primdnn.engine import parse, pickles
from primdnn.engine.describe.attr import Attr
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.jobs.packing import format_of
from primdnn.engine.runtime.binding import as_memory
from primdnn.engine.runtime.primitive import Primitive
from primdnn.engine.runtime.stream import Stream
from primdnn.engine.tensor.data_type import CODE_TYPES, DataType, DataTypeLike, data_type
from primdnn.engine.tensor.layout import ceil_div
from primdnn.engine.tensor.memory import Array, Memory, TensorLike, new_array
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.matrix.narrow_format import MATRIX, by_panel, narrow_layout
from primdnn.primitives.weight_quantization import WeightQuantizationDesc

# Weights are quantized in blocks of about this many, so that no float copy of them all is made.
_BLOCK_WEIGHTS = 1 << 22


@pickles.restores("QuantizedWeights")
class QuantizedWeights:
    """A (K, N) matrix whose element is `(code - zero point) * scale`. It is immutable.

    `codes` is (K, N), one to a byte. A group is `group` consecutive K of one column; the last may
    be short, and None is the whole column. `scales` and `zero_points` are (groups, N). `dtype` is
    `s4`, `u4`, `s8` or `u8`. The object keeps one packed copy, which every product reads in place.
    """

    def __init__(
        self,
        codes: TensorLike,
        scales: TensorLike,
        zero_points: TensorLike | None = None,
        *,
        dtype: DataTypeLike,
        group: int | None,
    ) -> None:
        self._dtype, self._group = _parse_type(dtype), _parse_group(group)
        given = _checked_codes(_matrix("codes", codes), self._dtype)
        size = _group_size(self._group, given.shape[0])
        dims = (ceil_div(given.shape[0], size), given.shape[1])
        layout, _ = narrow_layout(MemoryDesc.from_array(given), MATRIX, size)
        tensors = {"weights": _copied(given, layout)}
        for name, argument, values, types in (
            ("scales", "weights_scale", scales, (np.float16,)),
            ("zero_points", "weights_zero_point", zero_points, (np.uint8, np.int8)),
        ):
            if values is not None or name == "scales":
                values = _narrowest(_checked_values(name, values, dims), types)
                tensors[argument] = _copied(values, by_panel(MemoryDesc.from_array(values)))
        self._tensors = MappingProxyType(tensors)
        self._attr = Attr(
            scales={"weights": (0, 1)},
            zero_points={} if zero_points is None else {"weights": (0, 1)},
            groups={"weights": (size, 1)},
        )

    @property
    def dtype(self) -> DataType:
        """The type of the codes."""
        return self._dtype

    @property
    def group(self) -> int | None:
        """How many consecutive K share a scale."""
        return self._group

    @property
    def shape(self) -> tuple[int, ...]:
        """(K, N)."""
        return self._tensors["weights"].desc.dims

    @property
    def nbytes(self) -> int:
        """The memory that the packed codes, the scales and the zero points take."""
        return sum(memory.desc.nbytes for memory in self._tensors.values())

    @property
    def tensors(self) -> Mapping[str, Memory]:
        """The stored tensors, under their names in `MatmulDesc`. They must not be written."""
        return self._tensors

    @property
    def attr(self) -> Attr:
        """The attributes that go with `tensors`."""
        return self._attr

    @property
    def codes(self) -> Array:
        """A copy of the codes, as int8 or uint8."""
        memory = self._tensors["weights"]
        unpack = format_of(memory.desc).unpack
        assert unpack is not None
        return unpack(memory).astype(_byte_type(self._dtype), order="C")

    @property
    def scales(self) -> Array:
        """A copy of the scales, as float32."""
        return _plain(self._tensors["weights_scale"]).astype(np.float32, copy=False)

    @property
    def zero_points(self) -> Array | None:
        """A copy of the zero points, if there are any."""
        memory = self._tensors.get("weights_zero_point")
        return None if memory is None else _plain(memory)

    def dequantize(self) -> Array:
        """The weights that the codes stand for, as float32."""
        groups = np.arange(self.shape[0]) // self._attr.groups["weights"][0]
        weights, zero_points = self.codes.astype(np.float32), self.zero_points
        if zero_points is not None:
            weights -= zero_points[groups]
        weights *= self.scales[groups]
        return weights

    def __reduce__(self) -> pickles.Reduced:
        arrays = {"codes": self.codes, "scales": self.scales, "zero_points": self.zero_points}
        memories = {name: Memory.from_array(a) for name, a in arrays.items() if a is not None}
        dtype = str(self._dtype)
        return pickles.reduced("QuantizedWeights", **memories, dtype=dtype, group=self._group)

    def __repr__(self) -> str:
        return f"<QuantizedWeights {self.shape} of {self._dtype}, group={self._group}>"


def quantize_weights(
    w: TensorLike, dtype: DataTypeLike, *, group: int | None = 32
) -> QuantizedWeights:
    """Rounds float (K, N) weights to `s4` or `s8`, or to `u4` or `u8` with zero points.

    Each `group` of consecutive K in a column gets the scale that leaves the least squared error,
    among a few dozen that are tried. A scale may be negative. None makes each column one group.
    """
    dtype, group, weights = _parse_type(dtype), _parse_group(group), _matrix("w", w)
    if weights.dtype.name not in ("float64", "float32", "float16", "bfloat16"):
        raise InvalidArgumentsError(f"w is {weights.dtype}, but it must have a float type")
    depth, cols = weights.shape
    size, step = _group_size(group, depth), ceil_div(_BLOCK_WEIGHTS, depth + 1)
    stream, blocks = Stream(CACHE.engine), []
    for first in range(0, cols or 1, step):
        block = _finite("w", weights[:, first : first + step], first)
        desc = WeightQuantizationDesc(src=MemoryDesc.from_array(block), dtype=dtype, group=size)
        pd = PrimitiveDesc(stream.engine, desc)
        blocks.append({name: new_array(d) for name, d in pd.args.items() if name != "src"})
        Primitive(pd).execute(stream, src=block, **blocks[-1])
    found = {name: np.concatenate([each[name] for each in blocks], axis=1) for name in blocks[0]}
    # f16 scales take half the memory, and are used unless one of them would lose precision.
    with np.errstate(over="ignore", under="ignore"):
        halves = found["scales"].astype(np.float16)
        if np.allclose(halves, found["scales"], rtol=2**-9, atol=0):
            found["scales"] = halves
    return QuantizedWeights(**found, dtype=dtype, group=group)


def _parse_type(dtype: DataTypeLike) -> DataType:
    found = data_type("dtype", dtype)
    if found not in CODE_TYPES:
        raise invalid("dtype", dtype, f"it must be one of {', '.join(CODE_TYPES)}")
    return found


def _parse_group(group: Any) -> int | None:
    size = parse.optional(parse.integer)("group", group)
    if size is not None and size < 1:
        raise invalid("group", group, "it must be at least 1, or None for the whole column")
    return size


def _group_size(group: int | None, depth: int) -> int:
    return max(1, min(group or depth, depth))


def _byte_type(dtype: DataType) -> type[np.integer[Any]]:
    return np.int8 if dtype.limits[0] < 0 else np.uint8


def _matrix(name: str, tensor: Any) -> Array:
    is_plain = isinstance(tensor, np.ndarray | list | tuple)
    try:
        array = np.asarray(tensor) if is_plain else as_memory(name, tensor).numpy()
    except ValueError as error:
        if not is_plain:
            raise
        raise InvalidArgumentsError(f"{name} is not a regular list of numbers: {error}") from None
    if array.ndim != 2 or not np.can_cast(array.dtype, np.float64):
        raise InvalidArgumentsError(
            f"{name} is {array.dtype} with shape {array.shape}, but it must be a matrix of numbers"
        )
    return array


def _finite(name: str, values: Array, first_col: int = 0) -> Array:
    """An f32 copy."""
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32)
    if not np.isfinite(floats).all():
        row, col = np.argwhere(~np.isfinite(floats))[0]
        raise InvalidArgumentsError(
            f"{name}[{row}, {first_col + col}] is {values[row, col]}, but it must be finite in f32"
        )
    return floats


def _checked_codes(codes: Array, dtype: DataType) -> Array:
    if not np.can_cast(codes.dtype, np.int64) and codes.dtype.kind != "u":
        raise InvalidArgumentsError(f"codes is {codes.dtype}, but it must have an integer type")
    if codes.dtype.kind not in "iu":
        codes = codes.astype(np.int8)
    low, high = dtype.limits
    for extreme in (int(codes.min(initial=0)), int(codes.max(initial=0))):
        if not low <= extreme <= high:
            raise InvalidArgumentsError(
                f"codes holds {extreme}, but each code of {dtype} is from {low} to {high}"
            )
    return codes.astype(_byte_type(dtype), copy=False).view(dtype.numpy)


def _checked_values(name: str, tensor: Any, dims: tuple[int, int]) -> Array:
    values = _matrix(name, tensor)
    if values.shape != dims:
        raise InvalidArgumentsError(
            f"{name} has shape {values.shape}, but these codes and this group need {dims}: "
            "a row for each group, and a column for each of the codes' columns"
        )
    return _finite(name, values)


def _narrowest(values: Array, types: tuple[type, ...]) -> Array:
    """In the first of these types that holds every value exactly; or as they are."""
    for dtype in types:
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            narrow: Array = values.astype(dtype)
        if np.array_equal(narrow, values):
            return narrow
    return values


def _copied(array: Array, layout: MemoryDesc) -> Memory:
    memory = Memory(layout)
    reorder(Stream(CACHE.engine), array, memory)
    return memory


def _plain(memory: Memory) -> Array:
    array = np.empty(memory.desc.dims, memory.desc.dtype.numpy)
    reorder(Stream(CACHE.engine), memory, array)
    return array
