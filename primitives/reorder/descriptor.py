"""`ReorderDesc`, and its problem."""

from dataclasses import dataclass

from primdnn.engine.attr import Attr
from primdnn.engine.descriptor import Descriptor, parse_tensor
from primdnn.engine.errors import invalid
from primdnn.engine.memory_desc import MemoryDesc
from primdnn.engine.problem import Problem, output_desc


@dataclass(frozen=True, kw_only=True)
class ReorderDesc(Descriptor):
    """A copy into another layout or type. `dst_scale` quantizes, and `src_scale` dequantizes."""

    kind = "reorder"
    parsers = {"src": parse_tensor}

    src: MemoryDesc

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        if self.src.packing:
            raise invalid("src", self.src, "a packed layout can be reordered into, and not out of")
        dst = output_desc("dst", self.dst, self.src.dims, self.src.dtype)
        return Problem(
            attr, {"src": self.src}, {"dst": dst}, post_ops=True, quantized=("src", "dst")
        )
