"""Runs an ONNX graph as stages, each of which is one compiled graph.

Most models are one stage. A stage ends before a loop, before a node that goes to the reference, and
where the structure of what follows depends on a value that has to be computed first. The next stage
is built when its inputs have arrived, so their types and ranks are always known.
"""

from collections import ChainMap
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from primdnn.engine.tensor.memory import with_whole_strides
from primdnn.graph import passes, sizes
from primdnn.graph.compiled import CompiledGraph
from primdnn.graph.frontends.onnx import control_flow
from primdnn.graph.frontends.onnx.fallback import Fallback
from primdnn.graph.frontends.onnx.importer import Importer, Stop, is_control_flow, native_type_of
from primdnn.graph.frontends.onnx.source import Declared, Known, SourceGraph, SourceNode
from primdnn.graph.ir import Graph, Node, Value
from primdnn.graph.report import Report
from primdnn.graph.resources import Resources
from primdnn.graph.sizes import Bindings, Size

# How many stages are kept for each place where one starts.
MAX_VARIANTS = 16
# Each name's value in one call: an array, a `Known`, or whatever the reference gave.
Values = dict[str, Any]


class Context(NamedTuple):
    """What all the graphs of a model share."""

    opsets: dict[str, int]
    resources: Resources
    fallback: Fallback


class Draft(NamedTuple):
    """A stage before it is optimized.

    It reads `inputs`, and is right only while each of `assumed` stands for that very constant.
    `results` gives each name's `Value`, or list of them. `stop` is None at the graph's end.
    """

    graph: Graph
    inputs: list[str]
    assumed: dict[str, Known]
    results: dict[str, Any]
    stop: Stop | None


class Stage:
    """A run of nodes, compiled."""

    def __init__(self, draft: Draft, resources: Resources) -> None:
        graph, self._inputs, self._assumed, results, self.stop = draft
        # Each name's place among the outputs, or a list of places.
        self._places: dict[str, Any] = {}
        for name, result in results.items():
            first = len(graph.outputs)
            for value in result if isinstance(result, list) else [result]:
                graph.add_output(value)
            self._places[name] = (
                slice(first, len(graph.outputs)) if isinstance(result, list) else first
            )
        results.clear()
        passes.optimize(graph, resources.engine)
        self._known = self._take_constants(graph) if self.stop else {}
        self._compiled = CompiledGraph(graph, resources)

    def _take_constants(self, graph: Graph) -> dict[str, Known]:
        """A result that folded to a constant stays one in later stages, and is never copied."""
        known = {}
        kept: list[Node] = []
        places: dict[str, int | slice] = {}
        for name, place in self._places.items():
            if isinstance(place, slice):
                places[name] = slice(len(kept), len(kept) + place.stop - place.start)
                kept += graph.outputs[place]
            elif (array := graph.outputs[place].inputs["src"].array) is not None:
                known[name] = Known(array)
            else:
                places[name] = len(kept)
                kept.append(graph.outputs[place])
        graph.outputs, self._places = kept, places
        return known

    def bind(self, values: Values) -> Bindings | None:
        """The sizes of this call, or None if this stage does not serve it."""
        if any(values.get(name) is not known for name, known in self._assumed.items()):
            return None
        arrays = [values.get(name) for name in self._inputs]
        is_suited = all(type(array) is np.ndarray for array in arrays)
        return self._compiled.bind(arrays) if is_suited else None  # type: ignore[arg-type]

    def run(self, values: Values, bindings: Bindings, report: Report | None) -> Values:
        """What later nodes read, by name."""
        results = self._compiled.run([values[name] for name in self._inputs], bindings, report)
        return {name: results[place] for name, place in self._places.items()} | self._known


class Stages:
    """One ONNX graph, ready to run. `constants` are its own and those of the graphs around it."""

    def __init__(
        self, source: SourceGraph, constants: Mapping[str, Known], context: Context, *, is_top: bool
    ) -> None:
        self.source, self._constants, self._context = source, constants, context
        self._declared = {each.name: each for each in source.inputs} if is_top else {}
        self._variants: dict[int, list[Stage]] = {}
        self._subgraphs: dict[int, Stages] = {}
        # The sizes that each input of a stage has always had so far. None is for one that varies.
        self._seen: dict[tuple[int, str], list[int | None]] = {}

    def run(self, values: Values, report: Report | None) -> list[Any]:
        """The graph's outputs, each the caller's own. `values` has its inputs, and is used up."""
        source, start = self.source, 0
        while True:
            stage, bindings = self._stage_for(start, values)
            results = stage.run(values, bindings, report)
            if stage.stop is None:
                return [self._output(each.name, results, values) for each in source.outputs]
            values |= results
            start, reason = stage.stop
            if reason is not None:
                self._run_on_host(source.nodes[start], reason, values, report)
                start += 1
            for name in [name for name in values if source.last_read.get(name, -1) < start]:
                del values[name]

    def build_ahead(self) -> Draft | None:
        """The first stage from the declared inputs alone, unless it has to wait for a call."""
        names = [name for name in self._declared if name not in self._constants]
        declared = [self._declared[name] for name in names]
        if any(each.dtype is None or each.dims is None for each in declared):
            return None
        examples = {d.name: np.empty((0,) * len(d.dims or ()), d.dtype) for d in declared}
        draft = self._draft(0, examples, has_call=False)
        if draft.stop and (draft.stop.reason is None or is_control_flow(self._node_at(draft.stop))):
            return None
        return draft

    def add_stage(self, start: int, draft: Draft) -> Stage:
        """Compiles a draft, and keeps it for later calls."""
        stop = draft.stop
        if stop and stop.reason is not None and not is_control_flow(self._node_at(stop)):
            self._context.fallback.announce([(self._node_at(stop), stop.reason)])
        stage = Stage(draft, self._context.resources)
        self._variants[start] = [stage, *self._variants.get(start, [])[: MAX_VARIANTS - 1]]
        return stage

    def _node_at(self, stop: Stop) -> SourceNode:
        return self.source.nodes[stop.position]

    def _stage_for(self, start: int, values: Values) -> tuple[Stage, Bindings]:
        tried = self._variants.get(start, ())
        for stage in tried:
            if (bindings := stage.bind(values)) is not None:
                return stage, bindings
        with self._context.resources.lock:
            if self._variants.get(start, ()) is not tried:  # another thread has built one
                return self._stage_for(start, values)
            stage = self.add_stage(start, self._draft(start, values, has_call=True))
        bindings = stage.bind(values)
        assert bindings is not None, "a stage serves the call that it was built for"
        return stage, bindings

    def _draft(self, start: int, values: Values, *, has_call: bool) -> Draft:
        source, graph = self.source, Graph()
        inputs: list[str] = []
        assumed: dict[str, Known] = {}
        named_sizes: dict[tuple[str, int], Size] = {}

        def find(name: str) -> Any:
            found = values[name] if name in values else self._constants[name]
            if isinstance(found, Known) and name in values:
                assumed[name] = found
            return found

        def add_input(name: str) -> Value | None:
            array = values[name]
            if (dtype := native_type_of(array)) is None:
                return None
            inputs.append(name)
            dims = self._input_dims(start, name, array.shape, named_sizes)
            return graph.add_input(dtype, dims, array if has_call else None)

        importer = Importer(graph, self._context.opsets, find, add_input)
        stop = importer.add_nodes(source.nodes, start)
        if stop == Stop(start, None) and has_call:
            stop = Stop(start, "its structure depends on values that it computes itself")
        if stop is None:
            results = {each.name: importer.value(each.name) for each in source.outputs}
        else:
            made = [name for node in source.nodes[start : stop.position] for name in node.outputs]
            results = {
                n: importer.values[n] for n in made if source.last_read.get(n, -1) >= stop.position
            }
        results = {name: v for name, v in results.items() if isinstance(v, Value | list)}
        return Draft(graph, inputs, assumed, results, stop)

    def _input_dims(
        self, start: int, name: str, shape: tuple[int, ...], named: dict[tuple[str, int], Size]
    ) -> tuple[Size, ...]:
        """As declared. Where nothing is, a size is taken as fixed until a call shows otherwise.

        Axes with one name share a symbol, as long as they have one size.
        """
        declared: Declared | None = self._declared.get(name)
        if declared and declared.dims is not None and len(declared.dims) == len(shape):
            return tuple(
                size
                if isinstance(size, int)
                else named.setdefault((size, actual), sizes.symbol())
                if size and size.isidentifier()
                else sizes.symbol()
                for size, actual in zip(declared.dims, shape, strict=True)
            )
        seen = self._seen.get((start, name), list(shape))
        if len(seen) != len(shape):
            seen = list(shape)
        seen = self._seen[start, name] = [
            a if a == b else None for a, b in zip(seen, shape, strict=True)
        ]
        return tuple([sizes.symbol() if size is None else size for size in seen])

    def _lookup(self, name: str, values: Values) -> Any:
        found = values[name] if name in values else self._constants[name]
        return found.array if isinstance(found, Known) else found

    def _output(self, name: str, results: Values, values: Values) -> Any:
        if name not in results:
            found = self._lookup(name, values)
            return found.copy("C") if isinstance(found, np.ndarray) else deepcopy(found)
        # An output that is listed twice is copied the second time.
        values[name] = results.pop(name)
        return values[name]

    def _run_on_host(
        self, node: SourceNode, reason: str, values: Values, report: Report | None
    ) -> None:
        if is_control_flow(node):

            def run_subgraph(attribute: str, arguments: list[Any]) -> list[Any]:
                stages = self._subgraph(node.attrs[attribute])
                given = {name: values[name] for name in stages.source.outer if name in values}
                names = [each.name for each in stages.source.inputs]
                return stages.run(given | dict(zip(names, arguments, strict=False)), report)

            inputs = [self._lookup(name, values) if name else None for name in node.inputs]
            outputs = control_flow.run(node, inputs, run_subgraph, self._context.opsets[""])
        else:
            feeds = {name: self._lookup(name, values) for name in node.reads}
            outputs = self._context.fallback.run(node, reason, feeds, report)
        for name, output in zip(node.outputs, outputs, strict=False):
            values[name] = with_whole_strides(output) if isinstance(output, np.ndarray) else output

    def _subgraph(self, source: SourceGraph) -> "Stages":
        stages = self._subgraphs.get(id(source))
        if stages is None:
            constants = ChainMap(source.constants, self._constants)  # type: ignore[arg-type]
            stages = Stages(source, constants, self._context, is_top=False)
            stages = self._subgraphs.setdefault(id(source), stages)
        return stages
