"""Plans the time loop, for either pass."""

from collections.abc import Mapping
from math import gcd
from typing import Any, NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import C, Implementation
from primdnn.engine.jobs.cpu import l2_bytes
from primdnn.engine.jobs.isa import Isa
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, odd_lines, reshaped_strides, round_up
from primdnn.engine.tensor.memory_desc import MemoryDesc, strided
from primdnn.primitives.rnn.descriptor import RnnProblem
from primdnn.primitives.rnn.weights import state_panels

# What it costs the threads to meet after a product, and to pass the state between their caches.
ROUND_CYCLES = 2500


class Split(NamedTuple):
    """An item's sequences and units."""

    rows: int
    units: int

    def items(self, problem: RnnProblem) -> int:
        """The items in one round."""
        blocks = ceil_div(problem.batch, self.rows) * ceil_div(problem.units, self.units)
        return problem.directions * blocks

    def step_cycles(self, problem: RnnProblem, isa: Isa) -> float:
        """One item's time for one step: of its arithmetic, or of reading its weights."""
        weights = problem.gates * self.units * problem.units
        arithmetic = self.rows * (weights / 2 + 20 * problem.gates * self.units) / isa.vlen
        # The first step never finds its weights in L2.
        cached = 1 - 1 / max(problem.steps, 1) if 4 * weights <= l2_bytes() else 0
        return max(arithmetic, weights * (cached / 10 + (1 - cached) / 4))


def best_split(problem: RnnProblem, isa: Isa, threads: int) -> Split:
    """Whole sequences need no meetings, but then every thread reads all the weights."""
    fewest = ceil_div(problem.batch, lib.RNN_ROWS)
    each_direction = ceil_div(threads, problem.directions)
    splits = []
    for row_blocks in (round_up(fewest, each_direction), fewest):
        rows = ceil_div(problem.batch, row_blocks)
        splits.append(Split(rows, problem.units))
    for rows in sorted({splits[-1].rows, min(splits[-1].rows, 2 * isa.tile_rows)}, reverse=True):
        unit_blocks = threads // gcd(threads, Split(rows, problem.units).items(problem))
        splits.append(Split(rows, round_up(ceil_div(problem.units, unit_blocks), isa.tile_cols)))

    def cycles(split: Split) -> float:
        meetings = _phases(problem) * (split.units < problem.units)
        turns = ceil_div(split.items(problem), threads)
        return turns * split.step_cycles(problem, isa) + meetings * ROUND_CYCLES

    return min(splits, key=cycles)


def _phases(problem: RnnProblem) -> int:
    return 2 if problem.algorithm == lib.RNN_GRU_RESET_BEFORE else 1


def as_matrix(desc: MemoryDesc) -> MemoryDesc | None:
    """A tensor with its first two axes merged, if no data has to move."""
    dims = (desc.dims[0] * desc.dims[1], desc.dims[2])
    strides = None if desc.strides is None else reshaped_strides(desc.dims, desc.strides, dims)
    return None if strides is None else strided(dims, desc.dtype, strides)


def matrix_desc(desc: MemoryDesc) -> MemoryDesc:
    """`as_matrix`, for a layout that `Fused.mergeable` gave."""
    matrix = as_matrix(desc)
    assert matrix is not None
    return matrix


def matrix(tensor: Tensor) -> Tensor:
    """The same for a tensor."""
    return Tensor(tensor.at, matrix_desc(tensor.desc))


class Fused(Implementation[RnnProblem, C]):
    """Large products for all the times at once, and a loop that has the gates fused."""

    name = "fused"

    def loop_layouts(self, *names: str) -> dict[str, MemoryDesc]:
        """The state's weights packed, and those of these that exist as f32 in contiguous rows."""
        args = self.problem.args
        layouts = {n: self.contiguous(n, range(len(args[n].dims)), F32) for n in names if n in args}
        return layouts | {"weights_state": state_panels(self.problem, self.isa)}

    def mergeable(self, name: str) -> MemoryDesc:
        """An argument in a layout that is also one matrix."""
        given = self.contiguous(name, range(3))
        return self.dense(name) if as_matrix(given) is None else given

    def loop_cycles(self) -> float:
        """The time of `add_loop` on one thread."""
        problem = self.problem
        step = Split(problem.batch, problem.units).step_cycles(problem, self.isa)
        return problem.directions * problem.steps * step

    def add_loop(
        self,
        program: Program,
        layer: Mapping[str, Any],
        fields: Mapping[str, Any],
        before: str,
        after: str,
    ) -> None:
        """The loop starts from the arguments `before + "state"` and `before + "cell"`."""
        problem, tensors = self.problem, program.tensors
        sequences, pitch = problem.directions * problem.batch, odd_lines(problem.units)
        if not sequences * problem.units:
            return
        states = program.book("states", 2 * sequences * pitch, F32)
        cells = program.book("cells", sequences * pitch, F32)
        shared = {"layer": layer, "carry": (pitch, states, cells)}

        def add_move(kernel: str, prefix: str) -> None:
            names = [name for name in ("state", "cell") if prefix + name in tensors]
            params: dict[str, Any] = {name: tensors[prefix + name].struct() for name in names}
            params |= shared | {"is_backward": not problem.is_forward}
            program.add_job(kernel, params, items=sequences, cycles=sequences * pitch / 4)

        split = best_split(problem, self.isa, program.threads)
        params = {
            **shared,
            **fields,
            "block_rows": split.rows,
            "block_units": split.units,
            "weights": program.ref("weights_state"),
            "sums": program.book(
                "sums", problem.gates * lib.RNN_ROWS * self.isa.tile_cols, F32, per_thread=True
            ),
        }
        if problem.is_forward and _phases(problem) == 2:
            params["reset_states"] = program.book("reset states", sequences * pitch, F32)
        rounds = problem.steps * _phases(problem) + (not problem.is_forward)
        rounds = rounds if split.units < problem.units else min(rounds, 1)
        add_move("rnn_enter", before)
        program.add_job(
            "rnn_forward" if problem.is_forward else "rnn_backward",
            params,
            items=split.items(problem),
            cycles=self.loop_cycles() / max(rounds, 1),
            rounds=rounds,
        )
        add_move("rnn_leave", after)
