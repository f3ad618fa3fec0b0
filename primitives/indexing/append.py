"""Grows a key or value cache and adds rows to it, in one copy. Only the graph layer uses it."""

from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import Problem, of_any_type, output_desc
from primdnn.engine.dispatch.adapter import Candidate
from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.errors import invalid
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.parts import fastest_part
from primdnn.primitives.indexing.pad import PadDesc
from primdnn.primitives.indexing.scatter import ScatterElementsDesc


@dataclass(frozen=True, kw_only=True)
class AppendDesc(Descriptor):
    """Pads `src` (batch, heads, rows, size) with zeros to `length` rows, and then writes `updates`.

    `indices` (batch, 1, new rows, 1) says which row each of those replaces.
    """

    kind = "append"
    parsers = {
        **dict.fromkeys(("src", "indices", "updates"), parse_tensor),
        "length": parse.integer,
    }

    src: MemoryDesc
    indices: MemoryDesc
    updates: MemoryDesc
    length: int

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        src, updates = self.src.dims, self.updates.dims
        if len(src) != 4 or src[:2] + src[3:] != updates[:2] + updates[3:] or src[2] > self.length:
            rule = f"it must match the new rows' {updates}, and have at most {self.length} rows"
            raise invalid("the cache", self.src, rule)
        dst = output_desc("dst", self.dst, (*src[:2], self.length, src[3]), self.src.dtype)
        inputs = {"src": self.src, "indices": self.indices, "updates": self.updates}
        return Problem(attr, inputs, {"dst": dst}, types=of_any_type(*inputs, "dst"))


@dataclass(frozen=True)
class AppendConfig(Config):
    """The two primitives that do the work."""

    pad: Candidate
    scatter: Candidate


class PadThenScatter(Implementation[Problem, AppendConfig]):
    """The scatter works in place, on what the pad wrote."""

    name = "vector"

    def accept(self) -> AppendConfig:
        layouts = {name: self.plain(name) for name in ("src", "indices", "updates")}
        (src, indices, updates), dst = layouts.values(), self.dense("dst")
        padding = ((0, 0), (0, 0), (0, dst.dims[2] - src.dims[2]), (0, 0))
        pad = PadDesc(src=src, dst=dst, padding=padding)
        scatter = ScatterElementsDesc(src=dst, indices=indices, updates=updates, dst=dst, axis=2)
        parts = (fastest_part(self.isa, desc) for desc in (pad, scatter))
        return AppendConfig(layouts | {"dst": dst}, *parts)

    def plan(self, config: AppendConfig, program: Program) -> None:
        tensors = program.tensors
        program.include(config.pad, {name: tensors[name] for name in ("src", "dst")})
        program.include(config.scatter, {**tensors, "src": tensors["dst"]})
