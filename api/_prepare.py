"""`prepare`: a layer whose constant arguments are packed once."""

from dataclasses import replace
from typing import Any

import numpy as np

from primdnn._cache import CACHE
from primdnn._reorder import reorder
from primdnn._resize import resized
from primdnn.engine import parse, pickles
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.describe.problem import check_writable
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.dispatch.implementation import Layouts
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.dispatch.selection import Selection
from primdnn.engine.enums import Status
from primdnn.engine.errors import InvalidArgumentsError, shown
from primdnn.engine.jobs.packing import format_of
from primdnn.engine.runtime.binding import as_quantization, described
from primdnn.engine.runtime.executable import Executable
from primdnn.engine.runtime.recording import unrecorded
from primdnn.engine.runtime.stream import Stream
from primdnn.engine.tensor.layout import Dims, may_repeat
from primdnn.engine.tensor.memory import Array, Memory, allocate, new_array, with_whole_strides
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order, dense
from primdnn.engine.untraced import untraced


class Prepared:
    """What `prepare` returns. Call it with the other inputs by name, and optionally `dst=`.

    They may have any layout, and any batch, length or image size that suits the constants.
    """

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
        # Constants packed a second time, for a size at which nothing reads the first form.
        self._repacked: dict[tuple[str, MemoryDesc], Memory] = {}

        stream.executor.drain()  # queued work may still be writing the constants
        for name, value in constants.items():
            if name not in pd.args or name in (*self._problem.outputs, "scratchpad"):
                inputs = ", ".join(n for n in self._problem.args if n not in self._problem.outputs)
                raise InvalidArgumentsError(f"{shown(name)} is not one of the inputs: {inputs}")
            self._constants[name] = self._hold(name, value, selection.kernel_layouts[name])
        self._fixed_layouts = {
            name: memory.desc
            for name, memory in self._constants.items()
            if name not in self._problem.quantization
        }
        usual = self._adapted(selection, {})
        if usual is not selection:
            self._executable = Executable(pd.with_selection(usual))

    @property
    def pd(self) -> PrimitiveDesc:
        """The primitive descriptor, for the size that the layer was prepared with."""
        return self._pd

    @untraced
    def __call__(self, **args: Any) -> Array:
        """Runs the layer, converting layouts where it must, and returns its result as an array."""
        problem, executable = self._problem, self._executable
        usual, layouts = executable.selection.args, {}
        for name, value in args.items():
            if name in self._constants:
                raise InvalidArgumentsError(f"{name} is a constant of this layer; prepare another")
            if name in problem.args and name not in problem.quantization and value is not None:
                args[name], layouts[name] = self._tensor(name, value)
        if any(desc != usual[name] for name, desc in layouts.items()):
            key = (self._pd, *self._fixed_layouts, *layouts.items())
            executable = CACHE.get(key) or CACHE.put(key, self._variant(layouts))
        selection = executable.selection
        for name in problem.outputs:
            if args.get(name) is None:
                if name == problem.result and problem.has_sum:
                    raise InvalidArgumentsError(f"{name} is missing, but a sum post-op reads it")
                args[name] = new_array(selection.args[name])
        result = args[problem.result]
        array: Array = result.numpy() if isinstance(result, Memory) else result
        if "scratchpad" in usual:
            # Another layout or size may need more than `pd.scratchpad_size` promised would do.
            nbytes = selection.scratch_bytes
            if "scratchpad" not in args or nbytes > self._pd.scratchpad_size:
                args["scratchpad"] = allocate(nbytes)
        args |= self._constants
        for name, desc in self._fixed_layouts.items():
            if selection.args[name] is not desc and selection.args[name] != desc:
                args[name] = self._repack(name, selection.args[name])
        executable.execute(self._stream.executor, args, wait=True)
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
            constants={name: Memory.from_array(self._unpacked(name)) for name in self._constants},
        )

    def __repr__(self) -> str:
        return f"<Prepared {self._pd.desc.kind}: {self._pd.impl_name}>"

    def _unpacked(self, name: str) -> Array:
        """A constant as a plain array."""
        memory = self._constants[name]
        if name in self._originals:
            return self._originals[name]
        if not memory.desc.packing:
            return self._copied(memory, dense(memory.desc.dims, memory.desc.dtype)).numpy()
        if unpack := format_of(memory.desc).unpack:
            return unpack(memory)
        raise InvalidArgumentsError(
            f"{name} came as {memory.desc}, which cannot be unpacked for a pickle or for this "
            "size; prepare the layer from plain weights"
        )

    def _copied(self, source: Memory | Array, layout: MemoryDesc) -> Memory:
        copy = Memory(layout)
        with unrecorded():
            reorder(Stream(self._pd.engine, threads=self._stream.threads), source, copy)
        return copy

    def _repack(self, name: str, layout: MemoryDesc) -> Memory:
        if (name, layout) not in self._repacked:
            self._repacked[name, layout] = self._copied(self._unpacked(name), layout)
        return self._repacked[name, layout]

    def _tensor(self, name: str, value: Any) -> tuple[Memory | Array, MemoryDesc]:
        expected, is_input = self._args[name], name not in self._problem.outputs
        if is_input and isinstance(value, np.ndarray) and not self._stream.recording:
            value = with_whole_strides(value)
        tensor, desc = described(name, value, expected, only_to_read=is_input)
        if desc.dtype is not expected.dtype or len(desc.dims) != len(expected.dims):
            raise _mismatch(name, expected, desc)
        return tensor, desc

    def _hold(self, name: str, value: Any, inner: MemoryDesc) -> Memory:
        """The layer's own copy of a constant, in the layout that its kernel reads."""
        if name in self._problem.quantization:
            checked = as_quantization(name, inner, value, deferred=False)
            return Memory.from_array(checked.numpy().flatten())
        given = Memory.from_array(self._tensor(name, value)[0])
        if given.desc.dims != inner.dims:
            raise _mismatch(name, self._args[name], given.desc)
        if given.desc.packing:
            if given.desc != inner:
                raise InvalidArgumentsError(f"{name} must be {inner}, but it is {given.desc}")
            return given
        if inner.strides is not None and may_repeat(inner.dims, inner.strides):
            inner = dense(inner.dims, inner.dtype)
        if inner.dtype != given.desc.dtype or (inner.packing and not format_of(inner).unpack):
            self._originals[name] = self._copied(given, dense(inner.dims, given.desc.dtype)).numpy()
        return self._copied(given, inner)

    def _variant(self, layouts: Layouts) -> PrimitiveDesc:
        """The layer for arguments with these dims and layouts."""
        pd, outputs = self._pd, self._problem.outputs
        if any(d.dims != self._args[n].dims for n, d in layouts.items() if n not in outputs):
            pd = self._at_size({name: desc.dims for name, desc in layouts.items()})
        for name, desc in layouts.items():
            if desc.dims != pd.args[name].dims:
                raise _mismatch(name, pd.args[name], desc)
            if name in outputs:
                check_writable(name, desc)
        return pd.with_selection(self._adapted(pd.selection, layouts))

    def _at_size(self, dims: dict[str, Dims]) -> PrimitiveDesc:
        """The best implementation that reads the packed constants, or else the best of all."""
        first = self._pd
        fields = [n for n in self._fixed_layouts if isinstance(vars(first.desc).get(n), MemoryDesc)]
        packed = {n: self._fixed_layouts[n] for n in fields if self._fixed_layouts[n].packing}
        undecided = {n: MemoryDesc(d.dims, self._args[n].dtype, "any") for n, d in packed.items()}
        desc, attr = resized(first, dims)
        for constants in (packed, undecided):
            changes: dict[str, Any] = constants
            pd = PrimitiveDesc(first.engine, replace(desc, **changes), attr, impl=first.impl)
            if pd.init() is Status.SUCCESS and not pd.selection.implementation.is_reference:
                break
        for name, held in self._constants.items():
            if held.desc.size != pd.args[name].size or (
                name in self._fixed_layouts and held.desc.dims != pd.args[name].dims
            ):
                raise _mismatch(f"at this size, the constant {name}", pd.args[name], held.desc)
        return pd

    def _adapted(self, selection: Selection, layouts: Layouts) -> Selection:
        """The selection, behind copies to and from these layouts and those of the constants."""
        wanted = {}
        for name in self._problem.outputs:
            if (desc := selection.args[name]).strides is None:  # NumPy could not view it
                wanted[name] = dense(desc.dims, desc.dtype, axis_order(desc))
        held = {
            name: selection.kernel_layouts[name] if desc.packing else desc
            for name, desc in self._fixed_layouts.items()
        }
        for name, desc in {**held, **layouts}.items():
            if name in wanted or desc != selection.args[name]:
                wanted[name] = desc
        return selection.with_layouts(wanted) if wanted else selection


def _mismatch(name: str, expected: MemoryDesc, given: MemoryDesc) -> InvalidArgumentsError:
    return InvalidArgumentsError(
        f"{name} must be {expected.dtype} with dims {expected.dims}, but it is {given}"
    )


@pickles.restores("Prepared")
def _restore(pd: PrimitiveDesc, constants: dict[str, Memory], **settings: Any) -> Prepared:
    return Prepared(pd, Stream(pd.engine, **settings), constants)


@untraced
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
