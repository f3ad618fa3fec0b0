"""Recognises the epilogues that kernels can run without the interpreter."""

from collections.abc import Sequence
from math import inf
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.enums import BF16, F32, INT8_TYPES, S32
from primdnn.primitives.product.problem import ProductEpilogue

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


def _fusion(epilogue: ProductEpilogue, operands: list[Any], cols: int, integer: bool) -> Struct:
    """Matches the stages, in order, against C's `struct fusion`. Empty if they do not fit."""
    dtype = epilogue.operands[0].dtype
    stages = epilogue.stages[::-1]

    def is_contiguous(index: int) -> bool:
        return bool(operands[index][2] == 1 or cols == 1)

    def take_operand(kind: int, binary: int | None, accepts: Any) -> int:
        stage = stages[-1] if stages else {}
        if stage.get("kind") != kind or stage.get("binary") != binary:
            return 0
        if stage.get("scale") or stage.get("zero_point") or not accepts(stage["operand"]):
            return 0
        return int(stages.pop()["operand"])

    def by_column(index: int) -> bool:
        _, code, col_stride, row_strides = operands[index]
        return code == F32.code and col_stride in (0, 1) and not any(row_strides)

    def is_bias(index: int) -> bool:
        return by_column(index) and is_contiguous(index)

    def is_like_dst(index: int) -> bool:
        return operands[index][1] == dtype.code and is_contiguous(index) and not dtype.is_integer

    def is_constant(index: int) -> bool:
        return not operands[index][2] and not any(operands[index][3])

    def is_one_float(index: int) -> bool:
        return by_column(index) and is_constant(index)

    if not is_contiguous(0):
        return {}
    fusion: Struct = {"low": -inf, "high": inf, "sum_scale": 1.0, "sum_zero_point": 0}
    if stages:
        fusion["src_scale"] = take_operand(lib.STAGE_BINARY, lib.BINARY_MUL, is_one_float)
        fusion["weights_scale"] = take_operand(lib.STAGE_BINARY, lib.BINARY_MUL, by_column)
        fusion["bias"] = take_operand(lib.STAGE_BINARY, lib.BINARY_ADD, is_bias)
    if stages and stages[-1]["kind"] == lib.STAGE_SUM and abs(stages[-1]["sum_scale"]) < 1e12:
        stage = stages.pop()
        fusion |= {"has_addend": 1} | {key: stage[key] for key in ("sum_scale", "sum_zero_point")}
    elif addend := take_operand(lib.STAGE_BINARY, lib.BINARY_ADD, is_like_dst):
        fusion |= {"has_addend": 1, "addend": addend}
    if stages and stages[-1]["kind"] == lib.STAGE_ELTWISE:
        algorithm, alpha, beta = stages[-1]["eltwise"]
        if algorithm == lib.ELTWISE_CLIP or (algorithm == lib.ELTWISE_RELU and alpha == 0):
            stages.pop()
            high = beta if algorithm == lib.ELTWISE_CLIP else inf
            fusion |= {"has_clamp": 1, "low": alpha, "high": high}

    if integer and dtype in INT8_TYPES:
        fusion["dst_scale"] = take_operand(lib.STAGE_BINARY, lib.BINARY_DIV, is_one_float)
        fusion["dst_zero_point"] = take_operand(lib.STAGE_ZERO_POINT, None, is_constant)
        fusion["kind"] = lib.FUSION_QUANTIZED
    elif integer and dtype is S32 and not epilogue.stages:
        fusion["kind"] = lib.FUSION_REGISTERS
    elif dtype in (F32, BF16):
        scaled = fusion.get("src_scale") or fusion.get("weights_scale")
        scaled = scaled or fusion["sum_scale"] != 1 or fusion["sum_zero_point"]
        in_registers = dtype is F32 and not integer and not scaled
        fusion["kind"] = lib.FUSION_REGISTERS if in_registers else lib.FUSION_FLOAT
    return fusion if "kind" in fusion and not stages else {}
