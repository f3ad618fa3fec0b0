"""`TracedModel`: a `Model` that comes from a Python function."""

from collections.abc import Callable, Hashable, Sequence
from functools import update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from primdnn.engine import pickles
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.tensor.data_type import data_type
from primdnn.engine.tensor.memory import Array, address_of, with_whole_strides
from primdnn.graph import passes, sizes
from primdnn.graph.compiled import CompiledGraph
from primdnn.graph.frontends.trace import arguments, nesting
from primdnn.graph.frontends.trace.markers import Traced
from primdnn.graph.frontends.trace.recorder import Recorder
from primdnn.graph.frontends.trace.size import TracedSize, as_size
from primdnn.graph.frontends.trace.tensor import TracedTensor
from primdnn.graph.model import Model
from primdnn.graph.report import Report
from primdnn.graph.resources import Resources
from primdnn.graph.sizes import Bindings, Expr

# A model keeps this many traces, and remembers which one serves this many shapes.
MAX_TRACES = 64
MAX_SHAPES = 256
# Stands for a tensor among the leaves of the arguments or the results.
_TENSOR = object()


class _Trace:
    """The graph for one form of the arguments. `results` are the leaves of what was returned."""

    def __init__(
        self, form: Hashable, graph: CompiledGraph, structure: nesting.Structure, results: list[Any]
    ) -> None:
        self.form, self._graph = form, graph
        self._structure, self._results = structure, results
        self._returns_one = structure is None and results[0] is _TENSOR
        self._known_apart: object = None

    def bind(self, form: Hashable, arrays: Sequence[Array]) -> Bindings | None:
        return self._graph.bind(arrays) if form == self.form else None

    def run(self, given: Sequence[Array], bindings: Bindings, report: Report | None) -> Any:
        arrays = [a if a.flags.c_contiguous else with_whole_strides(a) for a in given]
        if self._graph.written:
            self._check_written(given, arrays)
        outputs = self._graph.run(arrays, bindings, report)
        if self._returns_one:
            return outputs[0]
        tensors = iter(outputs)
        leaves = [next(tensors) if r is _TENSOR else _fresh(r, bindings) for r in self._results]
        return nesting.rebuild(self._structure, iter(leaves))

    def _check_written(self, given: Sequence[Array], arrays: Sequence[Array]) -> None:
        for index in self._graph.written:
            if arrays[index] is not given[index] or not given[index].flags.writeable:
                raise InvalidArgumentsError(
                    f"array argument {index} is read-only, or its strides split its elements, but "
                    "the function writes it"
                )
        places = [(address_of(array), array.shape, array.strides) for array in arrays]
        if places != self._known_apart:
            arguments.check_apart(arrays, self._graph.written)
            self._known_apart = places


def _fresh(result: Any, bindings: Bindings) -> Any:
    if isinstance(result, Expr):
        return bindings.evaluate(result)
    return result.copy() if isinstance(result, np.ndarray) else result


class TracedModel(Model):
    """It traces its function when a call comes that no earlier trace serves."""

    def __init__(self, function: Callable[..., Any], engine: Engine) -> None:
        super().__init__(Resources(engine))
        update_wrapper(self, function, updated=())
        self._function = function
        self._traces: list[_Trace] = []
        self._by_shape: dict[Hashable, tuple[_Trace, Bindings]] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, it takes `self` as an argument that is not a tensor."""
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> pickles.Reduced:
        import cloudpickle

        source = cloudpickle.dumps(self._function)
        return pickles.reduced("Model", engine=self.engine, function=source)

    def __repr__(self) -> str:
        return f"<Model of {getattr(self._function, '__qualname__', 'a callable')}>"

    def _run(self, inputs: tuple[Any, ...], named: dict[str, Any], report: Report | None) -> Any:
        key: list[Any] = []
        for array in inputs:
            if type(array) is not np.ndarray:
                break
            key += (array.shape, array.dtype)
        else:
            if not named and (found := self._by_shape.get(tuple(key))):
                return found[0].run(inputs, found[1], report)
        return self._run_nested(inputs, named, report)

    def _run_nested(
        self, inputs: tuple[Any, ...], named: dict[str, Any], report: Report | None
    ) -> Any:
        leaves: list[Any] = []
        structure = nesting.flatten((inputs, named), leaves)
        arrays, settings, key = [], [], list[object]()
        for index, leaf in enumerate(leaves):
            if isinstance(leaf, Traced):  # another compiled function is calling this one
                return self._function(*inputs, **named)
            array = arguments.as_array("an argument", leaf)
            if array is None:
                settings.append((index, arguments.setting_key("an argument", leaf)))
            else:
                leaves[index] = _TENSOR
                arrays.append(array)
                key += (array.shape, array.dtype)
        form = (structure, *settings)
        is_flat = not named and len(arrays) == len(inputs) and not any(map(_is_nested, inputs))
        full_key = tuple(key) if is_flat else (form, *key)
        found = self._by_shape.get(full_key)
        if found is None:
            with self._resources.lock:
                found = self._find(form, arrays) or self._add_trace(form, structure, leaves, arrays)
                if len(self._by_shape) >= MAX_SHAPES:
                    self._by_shape = {}
                self._by_shape[full_key] = found
        return found[0].run(arrays, found[1], report)

    def _find(self, form: Hashable, arrays: list[Array]) -> tuple[_Trace, Bindings] | None:
        for trace in self._traces:
            if (bindings := trace.bind(form, arrays)) is not None:
                return trace, bindings
        return None

    def _add_trace(
        self, form: Hashable, structure: nesting.Structure, leaves: list[Any], arrays: list[Array]
    ) -> tuple[_Trace, Bindings]:
        recorder = Recorder()
        graph, results = recorder.graph, list[Any]()
        try:
            tensors = (_as_input(recorder, index, array) for index, array in enumerate(arrays))
            traced = [next(tensors) if leaf is _TENSOR else leaf for leaf in leaves]
            inputs, named = nesting.rebuild(structure, iter(traced))
            returned = nesting.flatten(self._function(*inputs, **named), results)
            results = [_as_result(recorder, leaf) for leaf in results]
        finally:
            recorder.close()
        passes.optimize(graph, self.engine)
        trace = _Trace(form, CompiledGraph(graph, self._resources), returned, results)
        if len(self._traces) >= MAX_TRACES:
            self._by_shape = {}
        self._traces = [trace, *self._traces[: MAX_TRACES - 1]]
        bindings = trace.bind(form, arrays)
        assert bindings is not None, "a trace serves the call that it was made for"
        return trace, bindings


def _is_nested(value: Any) -> bool:
    return isinstance(value, tuple | list | dict)


def _as_input(recorder: Recorder, index: int, array: Array) -> TracedTensor:
    try:
        dtype = data_type("its dtype", array.dtype)
    except InvalidArgumentsError as error:
        hint = "; convert it with .astype(np.float32)" if array.dtype.kind == "f" else ""
        raise InvalidArgumentsError(f"array argument {index}: {error}{hint}") from None
    dims = tuple([sizes.symbol() for _ in array.shape])
    return TracedTensor.of(recorder, recorder.graph.add_input(dtype, dims, array))


def _as_result(recorder: Recorder, leaf: Any) -> Any:
    if isinstance(leaf, TracedTensor):
        recorder.check_owns(leaf.recorder)
        recorder.graph.add_output(leaf.value)
        return _TENSOR
    return as_size(recorder, leaf) if isinstance(leaf, TracedSize) else leaf
