"""The packed layouts of a recurrent layer's weights. Neither depends on the length or the batch."""

from primdnn.engine.jobs.isa import Isa
from primdnn.engine.jobs.packing import FORMATS, PackedFormat, format_of
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.memory import Array, Memory
from primdnn.engine.tensor.memory_desc import MemoryDesc, Packing, packed, undecided
from primdnn.primitives.common.product.panels import F32_WORD, Matrices, panel_layout
from primdnn.primitives.rnn.descriptor import RnnProblem

# Another format's packing of the weights with their last two axes swapped.
FORMAT, VERSION = "transposed", 1
_SWAPPED = (0, 2, 1)


def state_panels(problem: RnnProblem, isa: Isa) -> MemoryDesc:
    """The state's weights as a matrix for each direction and gate; transposed if going forward."""
    units = problem.units
    batch = ((problem.directions, 0, 1), (problem.gates, 1, units))
    written, read = ((units, 1, 1),), ((units, 2, 1),)
    k, n = (read, written) if problem.is_forward else (written, read)
    matrices = Matrices((0, 0, 0), batch, k, n, units)
    return panel_layout(problem.args["weights_state"], isa, F32_WORD, [matrices])


def transposed(desc: MemoryDesc) -> MemoryDesc:
    """The same bytes with the last two of three axes swapped, even if they are packed."""
    if desc.packing is None:
        return desc.permute(_SWAPPED)
    like = undecided(desc.dims, desc.dtype).permute(_SWAPPED)
    if desc.packing[:2] == (FORMAT, VERSION):
        return packed(like, Packing(*desc.packing.params))
    return packed(like, Packing(FORMAT, VERSION, tuple(desc.packing), desc.nbytes))


def _pack(program: Program, plain: Tensor, dst: Tensor) -> None:
    source, target = (Tensor(tensor.at, transposed(tensor.desc)) for tensor in (plain, dst))
    format_of(target.desc).pack(program, source, target)


def _unpack(memory: Memory) -> Array:
    desc = transposed(memory.desc)
    unpack = format_of(desc).unpack
    assert unpack is not None, "a matmul's float weights are packed without loss"
    return unpack(Memory(desc, buffer=memory.raw())).transpose(_SWAPPED)


FORMATS[FORMAT] = PackedFormat(VERSION, _pack, _unpack)
