"""Runs a graph: binds its symbols, and calls each segment's plan for those sizes."""

from collections.abc import Sequence
from time import perf_counter

import numpy as np

from primdnn.engine.errors import Error, InvalidArgumentsError
from primdnn.engine.tensor.memory import Array
from primdnn.graph.ir import Graph, Node, Value
from primdnn.graph.report import ModelStepTime, Report
from primdnn.graph.resources import Resources
from primdnn.graph.segments import Segment, cut
from primdnn.graph.sizes import Atom, Bindings, Expr
from primdnn.graph.specialize import blame


class CompiledGraph:
    """A graph that is ready to run. It takes the graph's constants, and is safe on many threads."""

    def __init__(self, graph: Graph, resources: Resources) -> None:
        self._resources = resources
        self._inputs = graph.inputs
        self._guards = list(graph.guards.items())
        self._notes = graph.notes
        self.written = [index for index, v in enumerate(graph.inputs) if v in graph.written]
        self._signature = [
            (
                value.dtype.numpy,
                [size.atom if isinstance(size, Expr) else size for size in value.dims],
            )
            for value in graph.inputs
        ]
        self._reads = [
            (index, [symbol.atom for symbol in graph.reads[value].flat])
            for index, value in enumerate(graph.inputs)
            if value in graph.reads
        ]
        self._parts = cut(graph, resources.weights)
        graph.examples.clear()
        graph.take_nodes()
        last_reader = {v: part for part in self._parts for v in _reads_of(part)}
        self._spent: dict[Segment | Node, list[Value]] = {}
        for value, part in last_reader.items():
            self._spent.setdefault(part, []).append(value)

    def bind(self, arrays: Sequence[Array]) -> Bindings | None:
        """The symbols' values for these inputs, or None if this graph does not serve them."""
        bindings = Bindings()
        for array, (dtype, sizes) in zip(arrays, self._signature, strict=True):
            if array.dtype != dtype or array.ndim != len(sizes):
                return None
            for size, actual in zip(sizes, array.shape, strict=True):
                if (bindings.setdefault(size, actual) if type(size) is Atom else size) != actual:
                    return None
        for index, symbols in self._reads:
            bindings.update(zip(symbols, arrays[index].ravel().tolist(), strict=True))
        try:
            if any(bindings.evaluate(size) != value for size, value in self._guards):
                return None
        except InvalidArgumentsError:
            return None
        return bindings

    def run(
        self,
        arrays: Sequence[Array],
        bindings: Bindings,
        report: Report | None = None,
        targets: Sequence[int] = (),
    ) -> list[Array]:
        """The results, each a new array. `bindings` comes from `bind`.

        `targets` are the addresses of room for the first results, which must be row-major ones.
        Those are written there, and not returned.
        """
        held = dict(zip(self._inputs, arrays, strict=True))
        if report:
            report.add_notes(self._notes)
        *earlier, last = self._parts
        for part in earlier:
            if isinstance(part, Segment):
                inputs = _inputs_of(part, held, bindings)
                results = self._resources.run(part, inputs, bindings, report)
                held.update(zip([export.value for export in part.exports], results, strict=True))
            else:
                _run_on_host(part, held, bindings, report)
            for value in self._spent.get(part, ()):
                del held[value]
        assert isinstance(last, Segment)
        inputs = _inputs_of(last, held, bindings)
        return self._resources.run(last, inputs, bindings, report, targets)


def _inputs_of(segment: Segment, held: dict[Value, Array], bindings: Bindings) -> list[Array]:
    if segment.open.symbols:
        held.update(segment.open.tables_for(bindings))
    return [held[value] for value in segment.inputs]


def _reads_of(part: Segment | Node) -> list[Value]:
    return part.inputs if isinstance(part, Segment) else list(part.inputs.values())


def _run_on_host(
    node: Node, held: dict[Value, Array], bindings: Bindings, report: Report | None
) -> None:
    arrays = [held[value] for value in node.inputs.values()]
    if node.kind == "read":
        bindings.update(zip(node.attrs["symbols"], arrays[0].ravel().tolist(), strict=True))
        return
    start = perf_counter()
    try:
        result = node.attrs["function"](*arrays, *bindings.resolve(node.attrs["arguments"]))
    except Error as error:
        raise blame(node, error) from None
    held[node.result] = result = np.asarray(result, node.result.dtype.numpy)
    for size, actual in zip(node.result.dims, result.shape, strict=True):
        if isinstance(size, Expr) and size.atom and size.atom.function is None:
            bindings.setdefault(size.atom, actual)
    if report:
        name, seconds = node.attrs["name"], perf_counter() - start
        report.steps.append(ModelStepTime(name, "numpy", seconds, node.sources))
