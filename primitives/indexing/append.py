"""Grows a key or value cache and adds rows to it, in one copy. Only the graph layer uses it."""

from dataclasses import dataclass

from primdnn.cdefs import lib
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import Problem, check_dims, of_any_type
from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.errors import invalid
from primdnn.engine.jobs.program import Fault, Program
from primdnn.engine.tensor.data_type import S64
from primdnn.engine.tensor.memory_desc import MemoryDesc


@dataclass(frozen=True, kw_only=True)
class AppendDesc(Descriptor):
    """Pads `src` (batch, heads, rows, size) with rows of zeros, and then writes `updates`.

    `starts` gives the first row that each batch entry's updates replace. `rows` holds the number of
    rows in `src` and in `dst`. A run goes by those, not by the dims that it was planned for.
    """

    kind = "append"
    parsers = dict.fromkeys(("src", "starts", "updates", "rows"), parse_tensor)

    src: MemoryDesc
    starts: MemoryDesc
    updates: MemoryDesc
    rows: MemoryDesc

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        src, updates = self.src.dims, self.updates.dims
        if len(src) != 4 or src[:2] + src[3:] != updates[:2] + updates[3:]:
            raise invalid("the cache", self.src, f"it must match the new rows' {updates}")
        check_dims("starts", self.starts, src[:1])
        inputs = {name: getattr(self, name) for name in self.parsers}
        return Problem(attr, inputs, {"dst": self.dst}, types=of_any_type(*inputs, "dst"))


class CopyRows(Implementation[Problem, Config]):
    """An item writes a run of one head's rows."""

    name = "rows"

    def accept(self) -> Config:
        updates = self.contiguous("updates", range(4), self.problem.args["src"].dtype)
        return Config({"updates": updates, "starts": self.dense("starts", dtype=S64)})

    def plan(self, config: Config, program: Program) -> None:
        updates, dst = program.tensors["updates"], program.tensors["dst"]
        batch, heads, count, size = updates.dims

        def describe(fault: Fault) -> str:
            if fault.code == lib.APPEND_SHRINKS:
                return f"the cache has {fault.item} rows, but it may have at most {fault.value:.0f}"
            rule = f"all {count} must lie within the cache's {fault.value:.0f}"
            return f"the new rows start at row {fault.item}, but {rule}"

        params = {name: program.ref(name) for name in ("src", "dst", "rows", "starts")}
        fields = {**params, "updates": updates.struct(), "row_bytes": size * dst.dtype.size}
        program.add_job("check_append", fields, items=1, cycles=0, describe_fault=describe)
        items = batch * heads * lib.APPEND_PARTS
        program.add_job("append", fields, items=items, cycles=dst.desc.nbytes / 4)
