"""`WeightQuantizationDesc`, and its problem."""

from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import Problem
from primdnn.engine.tensor.data_type import F32, S8, U8, DataType, data_type
from primdnn.engine.tensor.layout import ceil_div
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense


@dataclass(frozen=True, kw_only=True)
class WeightQuantizationDesc(Descriptor):
    """From finite (K, N) floats to `codes` and `scales`, and `zero_points` for an unsigned type.

    It is not public: `quantize_weights` checks the values and the fields.
    """

    kind = "weight_quantization"
    parsers = {"src": parse_tensor, "dtype": data_type, "group": parse.integer}

    src: MemoryDesc
    dtype: DataType
    group: int

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Infers the outputs."""
        return WeightQuantizationProblem(self, attr)


class WeightQuantizationProblem(Problem):
    """The codes are one to a byte, from `limits[0]` to `limits[1]`."""

    def __init__(self, desc: WeightQuantizationDesc, attr: Attr) -> None:
        depth, cols = desc.src.dims
        self.group, self.limits = min(desc.group, depth), desc.dtype.limits
        by_group, is_signed = (ceil_div(depth, desc.group), cols), self.limits[0] < 0
        outputs = {
            "codes": dense((depth, cols), S8 if is_signed else U8),
            "scales": dense(by_group, F32),
            "zero_points": None if is_signed else dense(by_group, U8),
        }
        super().__init__(attr, {"src": desc.src}, outputs)
