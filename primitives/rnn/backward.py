"""The fast backward pass."""

from collections.abc import Iterator, Mapping
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims, odd_lines
from primdnn.engine.tensor.memory_desc import dense, strided
from primdnn.primitives.common.parts import fastest_part
from primdnn.primitives.inner_product import InnerProductDesc
from primdnn.primitives.rnn.loop import Fused, matrix


def _part(tensor: Tensor, axis: int, first: int, count: int) -> Tensor:
    dims: Dims = (*tensor.dims[:axis], count, *tensor.dims[axis + 1 :])
    at = tensor.at.plus(first * tensor.strides[axis] * tensor.dtype.size)
    return Tensor(at, strided(dims, tensor.dtype, tensor.strides))


def _reshaped(tensor: Tensor, *dims: int) -> Tensor:
    return Tensor(tensor.at, tensor.desc.reshape(dims))


class FusedBackward(Fused[Config]):
    """The loop finds the gates' gradients. The rest follow as those of inner products."""

    def accept(self) -> Config:
        args = self.problem.args
        self.require(not self.problem.is_forward, "needs a backward pass")
        states = ("diff_dst_state", "diff_dst_cell", "diff_state", "diff_cell")
        layouts = self.loop_layouts("diff_dst", *states)
        matrices = ("src", "weights", "diff_src", "diff_weights", "diff_weights_state")
        layouts |= {name: self.mergeable(name) for name in matrices if name in args}
        if "src" in args and "lengths" in args:
            layouts["src"] = self.contiguous("src", range(3), F32)
        return Config(layouts)

    def cycles(self, config: Config) -> float:
        problem = self.problem
        return self.loop_cycles() * (2 + 2 * problem.channels / max(problem.units, 1))

    def plan(self, config: Config, program: Program) -> None:
        problem, tensors = self.problem, program.tensors
        layer = problem.add_layer(program)
        dims = (problem.steps * problem.batch, problem.directions * problem.gates * problem.units)
        layout = strided(dims, F32, (odd_lines(dims[1]), 1))
        of_src = of_state = program.book_tensor("gates' gradients", layout)
        if problem.algorithm == lib.RNN_GRU:
            of_state = program.book_tensor("gates' gradients", layout)
        fields = {
            "sequence": tensors["diff_dst"].struct(),
            "gradient_pitch": odd_lines(dims[1]),
            "input_gradients": of_src.at,
            "state_gradients": of_state.at,
        }
        self.add_loop(program, layer, fields, "diff_dst_", "diff_")
        if "diff_src" in tensors:
            weights, diff_src = matrix(tensors["weights"]), matrix(tensors["diff_src"])
            desc = InnerProductDesc(
                prop_kind="backward_data", src=diff_src.desc, weights=weights.desc, dst=layout
            )
            operands = {"diff_dst": of_src, "weights": weights, "diff_src": diff_src}
            program.include(fastest_part(self.isa, desc), operands)
        if "diff_weights" in tensors:
            self._add_weights_gradient(program, "", self._source(program, layer), of_src, 0)
            for first, count, state in self._states_read(program):
                gradients = _part(of_state, 1, first, count)
                self._add_weights_gradient(program, "_state", state, gradients, first)

    def _source(self, program: Program, layer: Mapping[str, Any]) -> Tensor:
        """Padding may hold NaN, which a gradient of zero would not cancel."""
        src = program.tensors["src"]
        if "lengths" not in program.tensors:
            return matrix(src)
        trimmed = program.book_tensor("trimmed source", dense(src.dims, F32))
        params = {"layer": layer, "src": src.struct(), "trimmed": trimmed.at}
        items = src.dims[0] if src.desc.size else 0
        program.add_job("rnn_trim", params, items=items, cycles=src.desc.size / 2)
        return matrix(trimmed)

    def _states_read(self, program: Program) -> Iterator[tuple[int, int, Tensor]]:
        """Runs of the state's weights: the first row, the count, and the states that they read."""
        problem, units = self.problem, self.problem.units
        # The first gate, the number of gates, and the place in the workspace.
        runs = [(0, problem.gates, problem.gates)]
        if problem.algorithm == lib.RNN_GRU_RESET_BEFORE:
            runs = [(0, 2, 3), (2, 1, 4)]
        dims = (problem.steps * problem.batch, problem.directions * problem.saved * units)
        saved = _reshaped(program.tensors["workspace"], *dims)
        for direction in range(problem.directions):
            for gate, gates, place in runs:
                states = _part(saved, 1, (direction * problem.saved + place) * units, units)
                yield (direction * problem.gates + gate) * units, gates * units, states

    def _add_weights_gradient(
        self, program: Program, suffix: str, src: Tensor, gradients: Tensor, first_row: int
    ) -> None:
        rows = gradients.dims[1]
        weights = _part(matrix(program.tensors[f"diff_weights{suffix}"]), 0, first_row, rows)
        operands = {"src": src, "diff_dst": gradients, "diff_weights": weights}
        if bias := program.tensors.get(f"diff_bias{suffix}"):
            bias = operands["diff_bias"] = _part(
                _reshaped(bias, bias.desc.size), 0, first_row, rows
            )
        desc = InnerProductDesc(
            prop_kind="backward_weights",
            src=src.desc,
            weights=weights.desc,
            bias=bias.desc if bias else None,
            dst=gradients.desc,
        )
        program.include(fastest_part(self.isa, desc), operands)
