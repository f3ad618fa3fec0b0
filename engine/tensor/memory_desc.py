"""`MemoryDesc`: a tensor's dims, element type and layout."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, NoReturn

from primdnn.cdefs import lib
from primdnn.engine import parse, pickles
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.tensor import dlpack
from primdnn.engine.tensor.data_type import DataType, DataTypeLike, data_type
from primdnn.engine.tensor.layout import (
    Axis,
    Dims,
    blocked_axes,
    dense_strides,
    format_tag,
    merge_axes,
    parse_tag,
    reshaped_strides,
    splits_elements,
)

MAX_DIMS: int = lib.MAX_DIMS
_parse_text = parse.instance_of(str)


class Packing(NamedTuple):
    """The key of a packed layout. Only the implementation that issued it knows what it means."""

    format: str
    version: int
    params: tuple[Any, ...]
    nbytes: int


class MemoryDesc:
    """The dims, element type and layout of a tensor. Frozen, hashable and picklable.

    `layout` is `any`, a oneDNN tag such as `nhwc` or `nChw16c`, or None for row-major. `strides`
    count elements, and may be negative, or zero for an input. `.strides` is None for `any` and for
    blocked and packed layouts; `.nbytes` is the span. Two that place every element alike are equal.
    """

    dims: Dims
    dtype: DataType
    strides: Dims | None
    nbytes: int
    # "any", a blocked tag or "packed"; None where `strides` says it all.
    layout: str | None
    # Bytes from the lowest address to element zero.
    origin: int
    packing: Packing | None
    # Equal for layouts that place every element alike. For a plain one, the strides, with 0
    # wherever a stride means nothing.
    placement: Any
    _hash: int

    def __init__(
        self,
        dims: Iterable[int],
        dtype: DataTypeLike = "f32",
        layout: str | None = None,
        *,
        strides: Iterable[int] | None = None,
    ) -> None:
        dims = parse.integers("dims", dims)
        if len(dims) > MAX_DIMS or (dims and min(dims) < 0):
            raise invalid("dims", dims, f"there may be at most {MAX_DIMS}, and none negative")
        dtype = data_type("dtype", dtype)
        if strides is not None:
            strides = parse.integers("strides", strides)
            if layout is not None:
                raise invalid("layout", layout, "it must be None when strides are given")
            if len(strides) != len(dims):
                raise invalid("strides", strides, f"dims {dims} need one stride each")
            same = strided(dims, dtype, strides)
        elif layout is None:
            same = dense(dims, dtype)
        elif _parse_text("layout", layout) == "any":
            same = undecided(dims, dtype)
        else:
            order, blocks = parse_tag(layout, len(dims))
            same = _blocked(dims, dtype, layout) if blocks else dense(dims, dtype, order)
        object.__setattr__(self, "__dict__", same.__dict__)

    @classmethod
    def from_array(cls, a: Any) -> "MemoryDesc":
        """Describes a NumPy array, or any DLPack tensor on the CPU, as it lies in memory."""
        a = dlpack.as_ndarray(a, only_to_read=True)
        return _of_array(a.shape, a.dtype, a.strides)

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.dims)

    @property
    def is_any(self) -> bool:
        """Whether the layout is left to the implementation."""
        return self.layout == "any"

    def permute(self, axes: Iterable[int]) -> "MemoryDesc":
        """The same memory, with axis i of the result being `axes[i]` of this."""
        given = parse.integers("axes", axes)
        axes = parse.distinct_axes("axes", given, len(self.dims))
        if len(axes) != len(self.dims):
            raise invalid("axes", given, f"dims {self.dims} need each axis named once")
        if self.packing:
            raise InvalidArgumentsError(f"{self} is packed, so it cannot be permuted")
        dims = tuple(self.dims[axis] for axis in axes)
        if self.strides is not None:
            return strided(dims, self.dtype, tuple(self.strides[axis] for axis in axes))
        if self.layout is None or self.is_any:
            return MemoryDesc(dims, self.dtype, "any")
        order, blocks = parse_tag(self.layout, len(dims))
        tag = format_tag([axes.index(a) for a in order], [(axes.index(a), n) for a, n in blocks])
        return MemoryDesc(dims, self.dtype, tag)

    def reshape(self, dims: Iterable[int]) -> "MemoryDesc":
        """The same memory under other dims, of which one may be -1. Raises if data must move."""
        dims = infer_dims("dims", parse.integers("dims", dims), self.dims)
        if dims == self.dims:
            return self
        if self.is_any:
            return MemoryDesc(dims, self.dtype, "any")
        strides = None if self.strides is None else reshaped_strides(self.dims, self.strides, dims)
        if strides is None:
            raise invalid("dims", dims, f"no view of {self} has them; ReshapeDesc moves the data")
        return MemoryDesc(dims, self.dtype, strides=strides)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, MemoryDesc)
            and self.dims == other.dims
            and self.dtype is other.dtype
            and self.placement == other.placement
        )

    def __hash__(self) -> int:
        return self._hash

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"MemoryDesc is frozen, so {name} cannot change")

    __delattr__ = __setattr__

    def __reduce__(self) -> pickles.Reduced:
        state = {name: getattr(self, name) for name in ("dims", "dtype", "layout", "strides")}
        return pickles.reduced("MemoryDesc", **state, packing=self.packing and tuple(self.packing))

    def __repr__(self) -> str:
        start = f"MemoryDesc({self.dims}, '{self.dtype}'"
        if self.packing:
            return f"{start}, <packed: {self.packing.format} v{self.packing.version}>)"
        if self.strides is None:
            return f"{start}, '{self.layout}')"
        if self == dense(self.dims, self.dtype):
            return f"{start})"
        order = axis_order(self)
        if self == dense(self.dims, self.dtype, order):
            return f"{start}, '{format_tag(order, ())}')"
        return f"{start}, strides={self.strides})"


@lru_cache(maxsize=256)
def _of_array(dims: Dims, numpy_dtype: Any, strides: Dims) -> MemoryDesc:
    dtype = data_type("the array's dtype", numpy_dtype)
    if splits_elements(dims, strides, dtype.size):
        rule = f"each must be a multiple of the element size, {dtype.size}"
        raise InvalidArgumentsError(f"the array's strides are {strides} bytes, but {rule}")
    if len(dims) > MAX_DIMS:
        raise invalid("dims", dims, f"there may be at most {MAX_DIMS}")
    return strided(dims, dtype, tuple([stride // dtype.size for stride in strides]))


def _axis_placement(size: int, axis: Axis) -> object:
    """A blocked axis in a form that equals a plain axis's stride where both place alike."""
    sizes, (strides,) = merge_axes([n for n, _ in axis], [[s for _, s in axis]])
    return strides[0] if sizes == (size,) else (sizes, strides)


@pickles.restores("MemoryDesc")
def _restore(
    dims: Dims, dtype: str, layout: str | None, strides: Dims | None, packing: Any
) -> MemoryDesc:
    if packing:
        return packed(MemoryDesc(dims, dtype), Packing(*packing))
    return MemoryDesc(dims, dtype, layout, strides=strides)


def _made(
    dims: Dims,
    dtype: DataType,
    layout: str | None,
    strides: Dims | None,
    placement: Any,
    nbytes: int,
    origin: int = 0,
) -> MemoryDesc:
    is_packed = layout == "packed"
    if 0 in dims and not is_packed:
        placement, nbytes, origin = layout == "any" or (0,) * len(dims), 0, 0
    desc = object.__new__(MemoryDesc)
    fields = {
        "dims": dims,
        "dtype": dtype,
        "layout": layout,
        "strides": strides,
        "packing": placement if is_packed else None,
        "origin": origin,
        "nbytes": nbytes,
        "placement": placement,
        "_hash": hash((dims, dtype, placement)),
    }
    object.__setattr__(desc, "__dict__", fields)
    return desc


# Neighbouring layers of a model mostly ask for the same few layouts, so these are remembered.
@lru_cache(maxsize=256)
def strided(dims: Dims, dtype: DataType, strides: Dims) -> MemoryDesc:
    """A plain layout, from values that are known to be well formed."""
    above, below = 1, 0
    for size, stride in zip(dims, strides, strict=True):
        if stride > 0:
            above += stride * (size - 1)
        elif stride:
            below -= stride * (size - 1)
    nbytes, origin = (above + below) * dtype.size, below * dtype.size
    return _made(dims, dtype, None, strides, _steps(dims, strides), nbytes, origin)


def dense(dims: Dims, dtype: DataType, order: Iterable[int] | None = None) -> MemoryDesc:
    """A layout with no gaps. `order` lists the axes, outermost first; None is row-major."""
    return _dense(dims, dtype, None if order is None else tuple(order))


@lru_cache(maxsize=256)
def _dense(dims: Dims, dtype: DataType, order: Dims | None) -> MemoryDesc:
    strides = dense_strides(dims, order)
    return _made(dims, dtype, None, strides, _steps(dims, strides), prod(dims) * dtype.size)


def _steps(dims: Dims, strides: Dims) -> Dims:
    """The strides, with 0 for each axis of one element."""
    if 1 not in dims:
        return strides
    return tuple([stride if size > 1 else 0 for size, stride in zip(dims, strides, strict=True)])


def _blocked(dims: Dims, dtype: DataType, tag: str) -> MemoryDesc:
    axes = blocked_axes(dims, tag)
    span = prod(size for axis in axes for size, _ in axis)
    return _made(dims, dtype, tag, None, tuple(map(_axis_placement, dims, axes)), span * dtype.size)


@lru_cache(maxsize=256)
def undecided(dims: Dims, dtype: DataType) -> MemoryDesc:
    """The layout `any`."""
    return _made(dims, dtype, "any", None, "any", 0)


def packed(like: MemoryDesc, packing: Packing) -> MemoryDesc:
    """The dims and type of `like`, in a packed layout."""
    return _made(like.dims, like.dtype, "packed", None, packing, packing.nbytes)


def channels_last(rank: int) -> Dims:
    """The axis order N, spatial..., C."""
    return (0, *range(2, rank), 1)


def axis_order(desc: MemoryDesc) -> Dims:
    """The axes, outermost first. Those whose stride says nothing keep their logical place."""
    rank = len(desc.dims)
    if desc.strides is None:
        if desc.layout is None or desc.is_any or desc.packing:
            return tuple(range(rank))
        steps: Sequence[int] = [axis[-1][1] for axis in blocked_axes(desc.dims, desc.layout)]
    else:
        steps = desc.strides
    telling = [axis for axis in range(rank) if desc.dims[axis] > 1 and steps[axis]]
    ranked = iter(sorted(telling, key=lambda axis: -abs(steps[axis])))
    return tuple([next(ranked) if axis in telling else axis for axis in range(rank)])


def is_contiguous_along(desc: MemoryDesc, axis: int) -> bool:
    """Whether the layout is plain, with neighbours on this axis next to each other."""
    return desc.strides is not None and (desc.dims[axis] <= 1 or desc.strides[axis] == 1)


def infer_dims(name: str, wanted: Dims, source: Dims) -> Dims:
    """`wanted` with its one -1 filled in, checked to have as many elements as `source`."""
    if len(wanted) > MAX_DIMS or wanted.count(-1) > 1 or min(wanted, default=0) < -1:
        raise invalid(name, wanted, f"it may have {MAX_DIMS} sizes, one -1 and no other negative")
    count, known = prod(source), prod(size for size in wanted if size != -1)
    dims = tuple(count // known if size == -1 and known else size for size in wanted)
    if -1 in dims or prod(dims) != count:
        raise invalid(name, wanted, f"it must hold exactly the {count} elements of {source}")
    return dims
