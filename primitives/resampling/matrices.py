"""Each spatial axis as a sparse matrix, which a run's first job fills."""

from math import ceil
from typing import NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.jobs.program import Program, Ref
from primdnn.engine.tensor.data_type import F32, S32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.primitives.resampling.descriptor import ResamplingProblem

# The positions that one item of a forward pass fills.
_BLOCK = 2048


class Shape(NamedTuple):
    """Each of `writes` positions has at most `neighbours` among the `reads`.

    From one position to the next, they move on by `step`.
    """

    reads: int
    writes: int
    neighbours: int
    step: float

    def span(self, positions: int) -> int:
        """The most elements that this many positions in a row read between them."""
        return min(ceil((positions + 2) * self.step) + 2 * self.neighbours, self.reads)


class Matrix(NamedTuple):
    """C's `struct resampling_axis`."""

    pitch: int
    most: int
    first: Ref
    counts: Ref
    weights: Ref


def shapes_of(problem: ResamplingProblem) -> list[Shape]:
    """The matrices of depth, height and width."""
    sampling, shapes = problem.sampling, []
    for scale, inputs, outputs in zip(*sampling[-3:], strict=True):
        growth = scale or outputs / inputs
        if sampling.coordinates == lib.COORDINATES_ALIGN_CORNERS and min(inputs, outputs) > 1:
            growth = (outputs - 1) / (inputs - 1)
        if inputs == outputs and not scale:
            shapes.append(Shape(inputs, outputs, 1, 1))
        elif problem.is_forward:
            shapes.append(Shape(inputs, outputs, min(inputs, problem.taps), 1 / growth))
        else:
            # The inputs at the ends also serve the outputs that lie beyond them.
            beyond = max(outputs - inputs * growth, 0)
            readers = ceil((problem.taps + 1.25) * growth + beyond) + 1
            shapes.append(Shape(outputs, inputs, min(outputs, readers), growth))
    return shapes


def add_matrices(problem: ResamplingProblem, program: Program) -> list[Matrix]:
    """Adds the job that fills them."""
    matrices = []
    for shape in shapes_of(problem):
        pitch = round_up(shape.writes, program.isa.vlen)
        first, counts = (program.book(name, pitch, S32) for name in ("first", "counts"))
        weights = program.book("weights", pitch * shape.neighbours, F32)
        matrices.append(Matrix(pitch, shape.neighbours, first, counts, weights))
    params = {"sampling": problem.sampling, "is_backward": not problem.is_forward, "axes": matrices}
    longest = max(matrix.pitch for matrix in matrices)
    block = _BLOCK if problem.is_forward else longest
    items, cycles = 3 * ceil_div(longest, block), 15 * longest if longest > block else 0
    program.add_job("resampling_matrices", {**params, "block": block}, items=items, cycles=cycles)
    return matrices
