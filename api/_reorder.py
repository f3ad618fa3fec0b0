"""`reorder`: one call that copies between any two layouts and types."""

from typing import Any

from primdnn._cache import CACHE
from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.runtime.binding import described
from primdnn.engine.runtime.event import Event
from primdnn.engine.runtime.stream import Stream
from primdnn.primitives.reorder import ReorderDesc

_parse_stream = parse.instance_of(Stream)
_parse_attr = parse.optional(parse.instance_of(Attr))


def reorder(stream: Stream, src: Any, dst: Any, attr: Attr | None = None, **args: Any) -> Event:
    """Copies `src` to `dst`, each a `Memory` or an array. `args` are those that `attr` needs."""
    engine = _parse_stream("stream", stream).engine
    _parse_attr("attr", attr)
    src, src_desc = described("src", src, only_to_read=True)
    dst, dst_desc = described("dst", dst)
    key = (reorder, engine, src_desc, dst_desc, attr)
    executable = CACHE.get(key) or CACHE.put(
        key, PrimitiveDesc(engine, ReorderDesc(src=src_desc, dst=dst_desc), attr)
    )
    return executable.execute(stream.executor, {**args, "src": src, "dst": dst})
