"""The operators that keep the type and pass the range through."""

from collections.abc import Sequence
from functools import partial

from primdnn.engine import parse
from primdnn.engine.errors import invalid
from primdnn.engine.runtime.stream import Stream
from primdnn.engine.tensor.data_type import INT8_TYPES
from primdnn.engine.tensor.layout import Dims, ceil_div
from primdnn.engine.tensor.memory import Array
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.window import PerAxis, per_axis, sliding_windows, spatial_dims
from primdnn.primitives.pooling import PoolingDesc
from primdnn.primitives.reorder import ReshapeDesc, TransposeDesc
from primdnn.quantized._request import Out, Request
from primdnn.quantized._shape_codes import CODES, resolve_shape
from primdnn.quantized._tensor import QuantizedTensor, codes_of, type_of


def pooling(
    q: QuantizedTensor,
    *,
    kernel: PerAxis = (),
    pool_type: str = "max",
    stride: PerAxis = 1,
    pad: PerAxis = 0,
    global_pool: bool = False,
    pooling_convention: str = "valid",
    count_include_pad: bool = True,
    stream: Stream | None = None,
    out: Out = None,
    req: str = "write",
) -> QuantizedTensor:
    """`max` or `avg` pooling of codes (N, C, spatial...). An average rounds to nearest even.

    `full` rounds the output size up by padding on the right, and `count_include_pad` counts that
    padding too. `global_pool` ignores `kernel`, `stride` and `pad`.
    """
    request, data = Request(stream, out, req), codes_of("q", q, INT8_TYPES)
    sizes = spatial_dims("q", MemoryDesc.from_array(data))
    algorithm = parse.one_of(("max", "avg"))("pool_type", pool_type)
    counted = "include" if parse.flag("count_include_pad", count_include_pad) else "exclude"
    is_full = parse.one_of(("valid", "full"))("pooling_convention", pooling_convention) == "full"
    if parse.flag("global_pool", global_pool):
        kernel, stride, pad = sizes, 1, 0
    # MXNet spells the defaults as empty tuples.
    stride, pad = (
        default if parse.integer_or_integers(name, value) == () else value
        for name, value, default in (("stride", stride, 1), ("pad", pad, 0))
    )
    kernel, stride, pad = (
        per_axis(name, parse.integer_or_integers(name, value), len(sizes), lowest)
        for name, value, lowest in (("kernel", kernel, 1), ("stride", stride, 1), ("pad", pad, 0))
    )
    padding = []
    for size, taps, step, side in zip(sizes, kernel, stride, pad, strict=True):
        room = size + 2 * side - taps
        if side >= taps:
            raise invalid("pad", pad, f"it must be below the kernel, {kernel}")
        if room < 0:
            raise invalid("kernel", kernel, f"it must fit in {sizes} with a pad of {pad}")
        padding.append((side, side + (ceil_div(room, step) * step - room if is_full else 0)))
    describe = partial(
        PoolingDesc,
        algorithm="max" if algorithm == "max" else f"avg_{counted}_padding",
        kernel=kernel,
        strides=stride,
        padding=padding,
    )
    outputs = [
        window.output for window in sliding_windows(sizes, kernel, stride, 1, tuple(padding))
    ]
    result = request.run(describe, data, (*data.shape[:2], *outputs), type_of(data))
    return request.with_range(result, q.min, q.max)


def reshape(
    q: QuantizedTensor,
    shape: int | Sequence[int],
    *,
    reverse: bool = False,
    codes: str = "legacy",
    stream: Stream | None = None,
    out: Out = None,
    req: str = "write",
) -> QuantizedTensor:
    """The same codes in row-major order. `shape` may hold MXNet's `legacy` or `npx` codes.

    `reverse` reads them from the right. In place, row-major data does not move.
    """
    request, data = Request(stream, out, req), codes_of("q", q, INT8_TYPES)
    entries = parse.integer_or_integers("shape", shape)
    dims = resolve_shape(
        data.shape,
        (entries,) if isinstance(entries, int) else entries,
        parse.one_of(CODES)("codes", codes),
        reverse=parse.flag("reverse", reverse),
    )
    result = _unmoved(request, data, dims)
    if result is None:
        result = request.run(partial(ReshapeDesc, shape=dims), data, dims, type_of(data))
    return request.with_range(result, q.min, q.max)


def _unmoved(request: Request, data: Array, dims: Dims) -> Array | None:
    """The result of a reshape in place, if every element is where it should be."""
    if request.req != "inplace" or not data.flags.c_contiguous:
        return None
    view, out = data.reshape(dims), request.out
    if out is None:
        return view
    out = out.data if isinstance(out, QuantizedTensor) else out
    return out if getattr(out, "__array_interface__", None) == view.__array_interface__ else None


def transpose(
    q: QuantizedTensor,
    axes: Sequence[int] | None = None,
    *,
    stream: Stream | None = None,
    out: Out = None,
    req: str = "write",
) -> QuantizedTensor:
    """A row-major copy whose axis i is axis `axes[i]` of `q`. No axes, or None, reverses them."""
    request, data = Request(stream, out, req), codes_of("q", q, INT8_TYPES)
    order = parse.optional(parse.integers)("axes", axes) or tuple(reversed(range(data.ndim)))
    dims = MemoryDesc.from_array(data).permute(order).dims
    result = request.run(partial(TransposeDesc, axes=order), data, dims, type_of(data))
    return request.with_range(result, q.min, q.max)
