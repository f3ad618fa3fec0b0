"""Runs the primitives whose inputs are all constants, once, and keeps their results."""

from math import prod

from primdnn.engine.dispatch import select
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.errors import Error
from primdnn.engine.runtime.runner import Runner
from primdnn.engine.runtime.schedule import Operation
from primdnn.engine.tensor.memory import Array, address_of, new_array
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense
from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.lowering import describe
from primdnn.graph.passes.rewriting import Match, Rewrite
from primdnn.graph.sizes import is_static

# A result may have this many elements, or as many as its inputs store, whichever is more.
MAX_GROWTH = 1 << 20


def fold_constants(engine: Engine, *, keeps_codes: bool) -> Rewrite:
    """The rewrite. `keeps_codes` leaves narrow weights for the products to find."""
    runner = Runner(engine.threads, flush_denormals=False)

    def constants_folded(match: Match, node: Node) -> Value | None:
        known = {n: array for n, value in node.inputs.items() if (array := value.array) is not None}
        if len(known) < len(node.inputs) or list(node.outputs) != ["dst"]:
            return None
        result = node.result
        if not is_static((result.dims, *node.attrs.values())):
            return None
        if node.is_view:
            return ops.view_like(node, node.inputs["src"])
        if keeps_codes and ops.is_dequantize(node) and known["src"].itemsize == 1:
            return None
        if keeps_codes and node.kind == "gather_weights":
            return None
        descs = {name: MemoryDesc.from_array(array) for name, array in known.items()}
        stored = sum(min(desc.size, desc.nbytes // desc.dtype.size) for desc in descs.values())
        if prod(ops.static(result.dims)) > max(stored, MAX_GROWTH):
            return None
        folded = _run(node, known, descs)
        return None if folded is None else ops.constant(result.graph, folded)

    def _run(node: Node, arrays: dict[str, Array], descs: dict[str, MemoryDesc]) -> Array | None:
        descs["dst"] = dense(ops.static(node.result.dims), node.result.dtype)
        try:
            selection = select(engine, *describe(node, descs, node.attrs))
            if any(selection.args[name] != desc for name, desc in descs.items()):
                return None
            arrays |= {name: new_array(selection.args[name]) for name in selection.problem.outputs}
            operation = Operation(node.kind, "", selection.program, selection.scratch_bytes)
            runner.run_one(operation, [0, 0, 0, *[address_of(arrays[n]) for n in selection.args]])
        except Error:  # it may be in a part of the model that never runs
            return None
        return arrays["dst"]

    return Rewrite((), constants_folded)
