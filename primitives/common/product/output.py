"""Recognises the epilogues that kernels can run without the interpreter."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.tensor.data_type import BF16, F32, INT8_TYPES, S32
from primdnn.primitives.common.product.problem import ProductEpilogue

Struct = dict[str, Any]


def output_struct(
    epilogue: ProductEpilogue, row_axes: Sequence[int], col_axis: int, *, integer: bool = False
) -> Struct:
    """C's `struct output`, for sums that are s32 if `integer`."""
    struct = epilogue.struct(row_axes, col_axis)
    fusion = _fusion(epilogue, struct["operands"], epilogue.operands[0].dims[col_axis], integer)
    output = {"fusion": fusion, "epilogue": struct, **epilogue.zero_points}
    if fusion.get("kind") == lib.FUSION_REGISTERS and corrects_rows(output):
        output["fusion"] = {}
    return output


def corrects_rows(output: Struct) -> bool:
    """Whether the zero points need a term for each row, after the tile."""
    source = output.get("src_zero_point")
    varies = bool(source and any(output["epilogue"]["operands"][source][3]))
    return varies or bool(output.get("weights_zero_point"))


class _Stages:
    """Takes an epilogue's stages from the front, while they fit."""

    def __init__(self, stages: list[Struct], operands: list[Any], cols: int) -> None:
        self.left, self.operands, self.cols = stages[::-1], operands, cols

    def next_is(self, kind: int) -> bool:
        return bool(self.left) and self.left[-1]["kind"] == kind

    def take_operand(self, binary: int | None, fits: Callable[[int], bool]) -> int:
        """The index of the next stage's operand, or 0. None asks for a zero point's stage."""
        stage = self.left[-1] if self.left else {}
        if stage.get("binary") != binary or "operand" not in stage:
            return 0
        if stage.get("scale") or stage.get("zero_point") or not fits(stage["operand"]):
            return 0
        return int(self.left.pop()["operand"])

    def is_contiguous(self, index: int) -> bool:
        return bool(self.operands[index][2] == 1 or self.cols == 1)

    def by_column(self, index: int) -> bool:
        _, code, col_stride, row_strides = self.operands[index]
        return code == F32.code and col_stride in (0, 1) and not any(row_strides)

    def is_bias(self, index: int) -> bool:
        return self.by_column(index) and self.is_contiguous(index)

    def is_like_dst(self, index: int) -> bool:
        return self.operands[index][1] == self.operands[0][1] and self.is_contiguous(index)

    def is_constant(self, index: int) -> bool:
        return not self.operands[index][2] and not any(self.operands[index][3])

    def is_one_float(self, index: int) -> bool:
        return self.by_column(index) and self.is_constant(index)


def _fusion(epilogue: ProductEpilogue, operands: list[Any], cols: int, integer: bool) -> Struct:
    """Matches the stages, in order, against C's `struct fusion`. Empty if they do not fit."""
    dtype, stages = epilogue.operands[0].dtype, _Stages(epilogue.stages, operands, cols)
    if not stages.is_contiguous(0):
        return {}
    fusion: Struct = {"low": -inf, "high": inf, "sum_scale": 1.0, "sum_zero_point": 0}
    if stages.left and stages.left[-1].get("binary") == lib.BINARY_MUL:
        fusion["src_scale"] = stages.take_operand(lib.BINARY_MUL, stages.is_one_float)
        fusion["weights_scale"] = stages.take_operand(lib.BINARY_MUL, stages.by_column)
    fusion["bias"] = stages.take_operand(lib.BINARY_ADD, stages.is_bias)
    if stages.next_is(lib.STAGE_SUM) and abs(stages.left[-1]["sum_scale"]) < 1e12:
        stage = stages.left.pop()
        fusion |= {"has_addend": 1} | {key: stage[key] for key in ("sum_scale", "sum_zero_point")}
    elif not dtype.is_integer and (
        addend := stages.take_operand(lib.BINARY_ADD, stages.is_like_dst)
    ):
        fusion |= {"has_addend": 1, "addend": addend}
    if stages.next_is(lib.STAGE_ELTWISE):
        algorithm, alpha, beta = stages.left[-1]["eltwise"]
        if algorithm == lib.ELTWISE_CLIP or (algorithm == lib.ELTWISE_RELU and alpha == 0):
            stages.left.pop()
            high = beta if algorithm == lib.ELTWISE_CLIP else inf
            fusion |= {"has_clamp": 1, "low": alpha, "high": high}

    if integer and dtype in INT8_TYPES:
        fusion["dst_scale"] = stages.take_operand(lib.BINARY_DIV, stages.is_one_float)
        fusion["dst_zero_point"] = stages.take_operand(None, stages.is_constant)
        fusion["kind"] = lib.FUSION_QUANTIZED
    elif integer and dtype is S32 and not epilogue.stages:
        fusion["kind"] = lib.FUSION_REGISTERS
    elif dtype in (F32, BF16):
        scaled = fusion.get("src_scale") or fusion.get("weights_scale")
        scaled = scaled or fusion["sum_scale"] != 1 or fusion["sum_zero_point"]
        in_registers = dtype is F32 and not integer and not scaled
        fusion["kind"] = lib.FUSION_REGISTERS if in_registers else lib.FUSION_FLOAT
    return fusion if "kind" in fusion and not stages.left else {}
