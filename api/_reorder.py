"""`reorder`: one call that copies between any two layouts and types."""

from functools import lru_cache
from typing import Any

from primdnn.engine import values
from primdnn.engine.attr import Attr
from primdnn.engine.binding import as_memory
from primdnn.engine.engine import Engine
from primdnn.engine.event import Event
from primdnn.engine.memory_desc import MemoryDesc
from primdnn.engine.primitive import Primitive
from primdnn.engine.primitive_desc import PrimitiveDesc
from primdnn.engine.stream import Stream
from primdnn.primitives.reorder import ReorderDesc


def reorder(stream: Stream, src: Any, dst: Any, attr: Attr | None = None, **args: Any) -> Event:
    """Copies `src` to `dst`, each a `Memory` or an array. `args` are those that `attr` needs."""
    engine = values.instance_of(Stream)("stream", stream).engine
    values.optional(values.instance_of(Attr))("attr", attr)
    src, dst = as_memory("src", src), as_memory("dst", dst)
    return _primitive(engine, src.desc, dst.desc, attr).execute(stream, src=src, dst=dst, **args)


@lru_cache(maxsize=64)
def _primitive(engine: Engine, src: MemoryDesc, dst: MemoryDesc, attr: Attr | None) -> Primitive:
    return Primitive(PrimitiveDesc(engine, ReorderDesc(src=src, dst=dst), attr))
