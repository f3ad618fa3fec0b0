"""The data's gradient of a depthwise layer with strides of 2, which is also its deconvolution."""

from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div
from primdnn.primitives.common.dense import has_arithmetic
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.convolution.base import ActivationImplementation
from primdnn.primitives.convolution.problem import Direction


class DepthwiseCells(ActivationImplementation[Config]):
    """Writes the result once, in cells of 2 x 2 pixels, where `depthwise` makes four passes."""

    name = "depthwise_cells"

    def accept(self) -> Config:
        problem, order = self.problem, self.problem.channels_last
        self.require_activation()
        self.require(problem.direction is Direction.ADJOINT, "needs the adjoint direction")
        is_depthwise = problem.groups > 1 and problem.x_channels == problem.y_channels == 1
        self.require(is_depthwise, "needs groups of one input and one output channel")
        fits = all(w.stride == 2 and w.kernel == w.extent <= 16 for w in problem.windows[1:])
        self.require(fits and problem.rank == 4, "needs two axes of stride 2, with no dilation")
        self.require(min(w.before for w in problem.windows) >= 0, "needs no negative padding")
        is_f32 = {desc.dtype for desc in problem.args.values()} == {F32}
        self.require(is_f32 and not has_arithmetic(problem), "needs f32, and no attributes")
        layouts = {name: self.contiguous(name, order) for name in (problem.source, problem.result)}
        return Config(layouts | {"weights": self.dense("weights", (2, 3, 1, 0))})

    def cycles(self, config: Config) -> float:
        problem, (_, h, w) = self.problem, self.problem.windows
        cells = problem.images * ceil_div(h.input + 1, 2) * ceil_div(w.input + 1, 2)
        each = 10 if h.kernel == w.kernel == 3 else 10 + 2.5 * problem.taps
        return cells * (15 + ceil_div(problem.groups, self.isa.vlen) * each)

    def plan(self, config: Config, program: Program) -> None:
        problem, h = self.problem, self.problem.windows[1]
        images = {
            side: Image.of(program.tensors[name], problem.windows).struct()
            for side, name in (("src", problem.source), ("dst", problem.result))
        }
        rows = ceil_div(h.input + h.before, 2) - h.before // 2
        params = images | {name: program.ref(name) for name in ("weights", "bias")}
        program.add_job(
            "depthwise_adjoint",
            params | {"cell_rows": rows},
            items=problem.images * rows,
            cycles=self.cycles(config),
        )
