"""`prepare`: a layer whose constant arguments are packed once."""

from dataclasses import replace
from typing import Any

import numpy as np

from primdnn._cache import CACHE
from primdnn._reorder import reorder
from primdnn.engine import parse, pickles
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.describe.problem import check_writable
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.errors import InvalidArgumentsError, shown
from primdnn.engine.jobs.packing import format_of
from primdnn.engine.runtime.binding import as_quantization, described
from primdnn.engine.runtime.executable import Executable
from primdnn.engine.runtime.stream import Stream
from primdnn.engine.tensor.layout import may_repeat
from primdnn.engine.tensor.memory import Array, Memory, allocate, with_whole_strides
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order, dense


class Prepared:
    """What `prepare` returns. Call it with the other inputs by name, and optionally `dst=`."""

    def __init__(self, pd: PrimitiveDesc, stream: Stream, constants: dict[str, Any]) -> None:
        self._pd = pd
        self._stream = stream
        self._executable = Executable(pd)
        selection = pd.selection
        self._args = selection.args
        self._problem = selection.problem
        self._constants: dict[str, Memory] = {}
        # Copies of the constants that cannot be read back from their packed form.
        self._originals: dict[str, Array] = {}

        stream.executor.drain()  # queued work may still be writing the constants
        now = Stream(pd.engine, threads=stream.threads)
        for name, value in constants.items():
            if name not in pd.args or name in (*self._problem.outputs, "scratchpad"):
                inputs = ", ".join(n for n in self._problem.args if n not in self._problem.outputs)
                raise InvalidArgumentsError(f"{shown(name)} is not one of the inputs: {inputs}")
            self._constants[name] = self._hold(now, name, value, selection.kernel_layouts[name])
        self._fixed_layouts = {
            name: memory.desc
            for name, memory in self._constants.items()
            if name not in self._problem.quantization and memory.desc != pd.args[name]
        }
        if self._fixed_layouts:
            self._executable = self._variant({})

    @property
    def pd(self) -> PrimitiveDesc:
        """The primitive descriptor."""
        return self._pd

    def __call__(self, **args: Any) -> Array:
        """Runs the layer, converting layouts where it must, and returns its result as an array."""
        problem, expected = self._problem, self._args
        layouts = {}
        for name, value in args.items():
            if name in self._constants:
                raise InvalidArgumentsError(f"{name} is a constant of this layer; prepare another")
            if name in problem.args and name not in problem.quantization and value is not None:
                args[name], desc = self._tensor(name, value)
                if desc != expected[name]:
                    layouts[name] = desc
        for name in problem.outputs:
            if args.get(name) is None:
                if name == problem.result and problem.has_sum:
                    raise InvalidArgumentsError(f"{name} is missing, but a sum post-op reads it")
                desc = expected[name]
                if desc.strides is None:
                    desc = layouts[name] = dense(desc.dims, desc.dtype, axis_order(desc))
                args[name] = Memory(desc, buffer=allocate(desc.nbytes))
        result = args[problem.result]
        array: Array = result.numpy() if isinstance(result, Memory) else result
        executable = self._variant(layouts) if layouts else self._executable
        if "scratchpad" in expected:
            # Conversions may need more than `pd.scratchpad_size` promised would do.
            nbytes = executable.selection.scratch_bytes
            if "scratchpad" not in args or nbytes > self._pd.scratchpad_size:
                args["scratchpad"] = allocate(nbytes)
        event = executable.execute(self._stream.executor, args | self._constants)
        if not self._stream.recording:
            event.wait()
        return array

    def __reduce__(self) -> pickles.Reduced:
        pd, stream = self._pd, self._stream
        # A packed layout belongs to this CPU.
        unpacked: dict[str, Any] = {
            name: MemoryDesc(given.dims, given.dtype, "any")
            for name in self._constants
            if isinstance(given := getattr(pd.desc, name, None), MemoryDesc) and given.packing
        }
        return pickles.reduced(
            "Prepared",
            pd=PrimitiveDesc(pd.engine, replace(pd.desc, **unpacked), pd.attr),
            threads=stream.threads if stream.threads < pd.engine.threads else None,
            flush_denormals=stream.executor.runner.flush_denormals,
            constants={
                name: Memory.from_array(a) for name, a in self._unpacked_constants().items()
            },
        )

    def __repr__(self) -> str:
        return f"<Prepared {self._pd.desc.kind}: {self._pd.impl_name}>"

    def _unpacked_constants(self) -> dict[str, Array]:
        """The constants as plain arrays."""
        arrays = dict(self._originals)
        for name, memory in self._constants.items():
            if name not in arrays:
                unpack = format_of(memory.desc).unpack if memory.desc.packing else None
                if memory.desc.packing and not unpack:
                    raise InvalidArgumentsError(
                        f"{name} came as {memory.desc}, which cannot be unpacked for a pickle; "
                        "prepare the layer from plain weights"
                    )
                arrays[name] = unpack(memory) if unpack else self._plain_copy(memory)
        return arrays

    def _plain_copy(self, memory: Memory) -> Array:
        copy = np.empty(memory.desc.dims, memory.desc.dtype.numpy)
        reorder(Stream(self._pd.engine), memory, copy)
        return copy

    def _tensor(self, name: str, value: Any) -> tuple[Memory | Array, MemoryDesc]:
        expected = self._args[name]
        may_copy = name not in self._problem.outputs and not self._stream.recording
        if may_copy and isinstance(value, np.ndarray):
            value = with_whole_strides(value)
        tensor, desc = described(name, value, expected)
        if (desc.dims, desc.dtype) != (expected.dims, expected.dtype):
            raise InvalidArgumentsError(
                f"{name} must be {expected.dtype} with dims {expected.dims}, but it is {desc}"
            )
        return tensor, desc

    def _hold(self, stream: Stream, name: str, value: Any, inner: MemoryDesc) -> Memory:
        """The layer's own copy of a constant, in the layout that its kernel reads."""
        if name in self._problem.quantization:
            checked = as_quantization(name, inner, value, deferred=False)
            return Memory.from_array(checked.numpy().flatten())
        given = Memory.from_array(self._tensor(name, value)[0])
        if given.desc.packing:
            if given.desc != inner:
                raise InvalidArgumentsError(f"{name} must be {inner}, but it is {given.desc}")
            return given
        if inner.strides is not None and may_repeat(inner.dims, inner.strides):
            inner = dense(inner.dims, inner.dtype)
        held = Memory(inner)
        reorder(stream, given, held)
        if inner.dtype != given.desc.dtype or (inner.packing and not format_of(inner).unpack):
            self._originals[name] = self._plain_copy(given)
        return held

    def _variant(self, layouts: dict[str, MemoryDesc]) -> Executable:
        """The layer's implementation, behind copies to and from these layouts."""
        pd, layouts = self._pd, self._fixed_layouts | layouts
        key = (pd, *layouts.items())
        if executable := CACHE.get(key):
            return executable
        for name in self._problem.outputs:
            if name in layouts:
                check_writable(name, layouts[name])
        return CACHE.put(key, pd.with_selection(pd.selection.with_layouts(layouts)))


@pickles.restores("Prepared")
def _restore(pd: PrimitiveDesc, constants: dict[str, Memory], **settings: Any) -> Prepared:
    return Prepared(pd, Stream(pd.engine, **settings), constants)


def prepare(
    desc: Descriptor, attr: Attr | None = None, *, stream: Stream | None = None, **constants: Any
) -> Prepared:
    """Initialises a problem, packs its constant arguments once, and returns a callable.

    The layer keeps its own copy of each constant, but shares one that comes packed; None is no
    constant. It runs on `stream`, or on one of its own.
    """
    stream = Stream(Engine()) if stream is None else parse.instance_of(Stream)("stream", stream)
    given = {name: value for name, value in constants.items() if value is not None}
    return Prepared(PrimitiveDesc(stream.engine, desc, attr), stream, given)
