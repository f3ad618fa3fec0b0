"""Runs one region of an ATen graph on the primitives, from PyTorch's tensors to PyTorch's."""

from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.errors import Error, InvalidArgumentsError, printable
from primdnn.engine.jobs.cpu import MAX_THREADS
from primdnn.engine.tensor.layout import Dims, dense_strides
from primdnn.engine.tensor.memory import Array
from primdnn.graph import ops, passes
from primdnn.graph.compiled import CompiledGraph
from primdnn.graph.frontends.torch.importer import Importer
from primdnn.graph.frontends.torch.operators.views import transposed
from primdnn.graph.frontends.torch.packing import PackedGraphs, weights_to_pack
from primdnn.graph.frontends.torch.partition import Piece, logger, restoring
from primdnn.graph.frontends.torch.tensors import as_array, as_tensor, fixed, memory_order
from primdnn.graph.resources import Resources
from primdnn.graph.sizes import Bindings, Shape


class Options(NamedTuple):
    """What `torch.compile` passes as `options`."""

    freeze: bool = False
    winograd: bool = True


class _Result(NamedTuple):
    """A tensor to allocate. It has `strides` where its dims are fixed, and otherwise `order`."""

    dtype: Any
    dims: Shape
    strides: Dims | None
    order: Dims

    def new_tensor(self, bindings: Bindings) -> Any:
        dims, strides = self.dims, self.strides
        if strides is None:
            dims = bindings.resolve(dims)
            strides = dense_strides(ops.static(dims), self.order)
        return torch.empty_strided(dims, strides, dtype=self.dtype, device="cpu")


@lru_cache(maxsize=16)
def _engine(threads: int) -> Engine:
    """PyTorch is a better fallback than the reference."""
    return Engine(threads=min(threads, MAX_THREADS), allow_reference=False)


class _Compiled:
    """A region's graph for one thread count, and for the values of some of its inputs."""

    def __init__(
        self, piece: Piece, constants: dict[int, Array], threads: int, options: Options
    ) -> None:
        importer = Importer(piece.inputs, constants, "auto" if options.winograd else "direct")
        constants.clear()
        for node in piece.nodes:
            importer.add(node)
        graph, values = importer.graph, importer.values
        self._tensors, self._integers = importer.tensors, importer.integers
        self._results = []
        for node in piece.results:
            value, example = values[node], node.meta["val"]
            order, strides = memory_order(example) or (), tuple(map(fixed, example.stride()))
            is_fixed = None not in (*strides, *map(fixed, example.shape))
            self._results.append(
                _Result(example.dtype, value.dims, strides if is_fixed else None, order)  # type: ignore[arg-type]
            )
            graph.add_output(transposed(value, order))
        for node in piece.kept:
            graph.add_output(values[node], is_row_major=False)
        self._kept_types = [values[node].dtype for node in piece.kept]
        values.clear()
        resources = Resources(_engine(threads))
        resources.weights.shared = False
        passes.optimize(graph, resources.engine)
        self.graph = CompiledGraph(graph, resources)

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """Raises `Error` for inputs that it cannot take."""
        arrays: list[Any] = [as_array(inputs[index]) for index in self._tensors]
        if any(array is None for array in arrays):
            raise InvalidArgumentsError("a tensor is empty, or is not plain memory")
        if self._integers:
            arrays.append(np.array([inputs[index] for index in self._integers], np.int64))
        if (bindings := self.graph.bind(arrays)) is None:
            raise InvalidArgumentsError("a tensor has another shape or type than tracing gave it")
        results = [result.new_tensor(bindings) for result in self._results]
        kept = self.graph.run(arrays, bindings, None, [result.data_ptr() for result in results])
        return [*results, *map(as_tensor, kept, self._kept_types)]


class Region:
    """`weights` names the placeholders that are a module's, and that its graph does not write."""

    def __init__(self, piece: Piece, weights: Collection[str], options: Options) -> None:
        self._piece, self._weights, self._options = piece, weights, options
        self._packed: PackedGraphs[_Compiled] | None = None
        # By thread count, the graphs that read their weights in place.
        self._in_place: dict[int, _Compiled] = {}
        self._is_left_to_pytorch = False

    def run(self, *inputs: Any) -> list[Any]:
        """PyTorch runs whatever fails here, and raises its own error if the fault is real."""
        if not self._is_left_to_pytorch:
            try:
                return self._compiled(inputs).run(inputs)
            except Error as error:
                # Bad data spoils one call, but an operator with no kernel spoils them all.
                self._is_left_to_pytorch = not isinstance(error, InvalidArgumentsError)
                count, reason = len(self._piece.nodes), printable(str(error))
                logger.info("A region of %d nodes stays in PyTorch: %s", count, reason)
        outputs: list[Any] = self._in_pytorch(*inputs)
        return outputs

    def _compiled(self, inputs: Sequence[Any]) -> _Compiled:
        threads = torch.get_num_threads()
        if self._packed is None:
            chosen = weights_to_pack(self._piece, self._weights, inputs, self._options.freeze)
            self._packed = PackedGraphs(*chosen, inputs, self._compile)
        compiled = self._packed.for_weights(inputs, threads) or self._in_place.get(threads)
        return compiled or self._in_place.setdefault(threads, self._compile({}, threads))

    def _compile(self, constants: dict[int, Array], threads: int) -> _Compiled:
        return _Compiled(self._piece, constants, threads, self._options)

    @cached_property
    def _in_pytorch(self) -> Any:
        piece, graph = self._piece, torch.fx.Graph()
        copies = {node: graph.placeholder(node.name) for node in piece.inputs}
        copies = {n: restoring(graph, copy, n.meta.get("val")) for n, copy in copies.items()}
        for node in piece.nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output([copies[node] for node in piece.results + piece.kept])
        return torch.fx.GraphModule({}, graph).forward
