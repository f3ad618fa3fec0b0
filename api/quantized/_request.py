"""Runs one operator, and delivers its result as `out` and `req` ask."""

from collections.abc import Callable
from typing import Any

import numpy as np

from primdnn._cache import CACHE
from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr, PostOp
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.runtime.stream import Stream
from primdnn.engine.tensor.data_type import DataType
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory import Array, with_whole_strides
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.reorder import ReorderDesc
from primdnn.quantized._tensor import QuantizedTensor, as_array

Out = QuantizedTensor | Array | None
# Takes the descriptors `src` and `dst`.
Describe = Callable[..., Descriptor]

_parse_req = parse.one_of(("null", "write", "inplace", "add"))
_parse_stream = parse.optional(parse.instance_of(Stream))
_ADD = Attr(post_ops=[PostOp.sum()])


class Request:
    """Where one result goes. Creating it waits for the stream, so that inputs can be read."""

    def __init__(self, stream: Stream | None, out: Out, req: str) -> None:
        self.req = _parse_req("req", req)
        if out is None and req in ("null", "add"):
            raise invalid("req", req, "it needs `out`")
        self.out = out
        self.stream = _parse_stream("stream", stream)
        if self.stream is not None:
            self.stream.executor.refuse_while_recording("a quantized operator")
            self.stream.executor.drain()

    def run(
        self, describe: Describe, src: Array, dims: Dims, dtype: DataType, **scales: float
    ) -> Array:
        """Returns the array that was asked for. `scales` are `src_scale` and `dst_scale`."""
        attr = Attr(scales={name.removesuffix("_scale"): () for name in scales})
        if self.out is None:
            return self._execute(describe, attr, src, np.empty(dims, dtype.numpy), scales)
        out = as_array("out", self.out.data if isinstance(self.out, QuantizedTensor) else self.out)
        if (out.shape, out.dtype) != (dims, dtype.numpy):
            raise InvalidArgumentsError(
                f"out is {out.dtype} of shape {out.shape}, but it must be {dtype.numpy} of {dims}"
            )
        if self.req == "null":
            return out
        if not out.flags.writeable:
            raise InvalidArgumentsError("out is read-only, but an output must be writable")
        if self.req != "add" and not np.may_share_memory(src, out):
            return self._execute(describe, attr, src, out, scales)
        result = self._execute(describe, attr, src, np.empty(dims, dtype.numpy), scales)
        return self._execute(ReorderDesc, _ADD if self.req == "add" else None, result, out, {})

    def with_range(self, data: Array, low: float, high: float) -> QuantizedTensor:
        """The result. A `QuantizedTensor` that was given as `out` is returned itself."""
        if not isinstance(self.out, QuantizedTensor):
            return QuantizedTensor(data, low, high)
        if self.req != "null":
            self.out.min, self.out.max = low, high
        return self.out

    def _execute(
        self, describe: Describe, attr: Attr | None, src: Array, dst: Array, scales: dict[str, Any]
    ) -> Array:
        src = with_whole_strides(src)
        engine = CACHE.engine if self.stream is None else self.stream.engine
        desc = describe(src=MemoryDesc.from_array(src), dst=MemoryDesc.from_array(dst))
        key = (engine, desc, attr)
        executable = CACHE.get(key) or CACHE.put(key, PrimitiveDesc(engine, desc, attr))
        args = {"src": src, "dst": dst, **scales}
        if self.stream is None:
            CACHE.execute(executable.execute, args)
        else:
            executable.execute(self.stream.executor, args, wait=True)
        return dst
