"""`reorder`: one call that copies between any two layouts and types."""

from functools import lru_cache
from typing import Any

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.runtime.binding import described
from primdnn.engine.runtime.event import Event
from primdnn.engine.runtime.primitive import Primitive
from primdnn.engine.runtime.stream import Stream
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.reorder import ReorderDesc

_parse_stream = parse.instance_of(Stream)
_parse_attr = parse.optional(parse.instance_of(Attr))


def reorder(stream: Stream, src: Any, dst: Any, attr: Attr | None = None, **args: Any) -> Event:
    """Copies `src` to `dst`, each a `Memory` or an array. `args` are those that `attr` needs."""
    engine = _parse_stream("stream", stream).engine
    _parse_attr("attr", attr)
    (src, src_desc), (dst, dst_desc) = described("src", src), described("dst", dst)
    return _primitive(engine, src_desc, dst_desc, attr).execute(stream, src=src, dst=dst, **args)


@lru_cache(maxsize=64)
def _primitive(engine: Engine, src: MemoryDesc, dst: MemoryDesc, attr: Attr | None) -> Primitive:
    return Primitive(PrimitiveDesc(engine, ReorderDesc(src=src, dst=dst), attr))
