"""The fast forward pass."""

from dataclasses import dataclass

from primdnn.engine.dispatch.adapter import Candidate
from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense
from primdnn.primitives.common.parts import fastest_part
from primdnn.primitives.matmul import MatmulDesc
from primdnn.primitives.rnn.loop import Fused, matrix_desc
from primdnn.primitives.rnn.weights import transposed

# `any` weights take the layout that suits a product of this many rows, whatever the real count.
_USUAL_ROWS = 256


@dataclass(frozen=True)
class ForwardConfig(Config):
    """`product` gives the source's share of the gates."""

    product: Candidate


class FusedForward(Fused[ForwardConfig]):
    """One product for the source at every time, and then the loop."""

    def accept(self) -> ForwardConfig:
        problem = self.problem
        self.require(problem.is_forward, "needs a forward pass")
        states = ("state", "cell", "dst_state", "dst_cell")
        layouts = self.loop_layouts("dst", "bias", "bias_state", *states)
        layouts["src"] = self.mergeable("src")
        src, weights = matrix_desc(layouts["src"]), transposed(problem.args["weights"])
        if weights.is_any:
            usual = dense((_USUAL_ROWS, problem.channels), src.dtype)
            weights = self._product(usual, weights, None).inner["weights"]
        product = self._product(src, weights, layouts.get("bias"))
        return ForwardConfig(layouts | {"weights": transposed(product.inner["weights"])}, product)

    def _product(self, src: MemoryDesc, weights: MemoryDesc, bias: MemoryDesc | None) -> Candidate:
        directions, _, gates = weights.dims
        dst = dense((directions, src.dims[0], gates), F32)
        bias = bias and bias.reshape((directions, 1, gates))
        return fastest_part(self.isa, MatmulDesc(src=src, weights=weights, bias=bias, dst=dst))

    def cycles(self, config: ForwardConfig) -> float:
        return config.product.cycles() + self.loop_cycles()

    def plan(self, config: ForwardConfig, program: Program) -> None:
        layer, tensors = self.problem.add_layer(program), program.tensors
        operands = config.product.args
        views = {n: Tensor(program.ref(n), operands[n]) for n in ("src", "bias") if n in operands}
        views["weights"] = Tensor(program.ref("weights"), config.product.inner["weights"])
        views["dst"] = program.book_tensor("gates' inputs", operands["dst"])
        program.include(config.product, views)
        fields = {"sequence": tensors["dst"].struct(), "inputs": views["dst"].at}
        if "bias_state" in tensors:
            fields["bias"] = tensors["bias_state"].struct()
        self.add_loop(program, layer, fields, "", "dst_")
