"""The one implementation of weight quantization."""

from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div
from primdnn.primitives.weight_quantization.descriptor import WeightQuantizationProblem


class Search(Implementation[WeightQuantizationProblem, Config]):
    """Tries a few dozen scales for each group, a vector of columns at a time."""

    name = "search"

    def accept(self) -> Config:
        return Config({"src": self.plain("src", None, F32)})

    def plan(self, config: Config, program: Program) -> None:
        src, group, vlen = program.tensors["src"], self.problem.group, self.isa.vlen
        (depth, cols), (low, high) = src.dims, self.problem.limits
        params = {
            "src": (src.at, F32.code, *[stride * F32.size for stride in src.strides]),
            **{name: program.ref(name) for name in ("codes", "scales", "zero_points")},
            "values": program.book("group", group * vlen, F32, per_thread=True),
            "low": low,
            "high": high,
            "depth": depth,
            "cols": cols,
            "group": group,
        }
        items = ceil_div(depth, group) * ceil_div(cols, vlen)
        program.add_job("quantize_weights", params, items=items, cycles=100 * items * group)
