"""Recognises the epilogues that kernels can run without the interpreter."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any, NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.jobs.epilogue import EpilogueMatrix, Operand
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import BF16, F32, INT8_TYPES, S32, DataType
from primdnn.primitives.common.product.epilogue import ProductEpilogue


class Fusion(NamedTuple):
    """C's `struct fusion`, which says what each field means."""

    kind: int = lib.FUSION_NONE
    src_scale: int = 0
    weights_scale: int = 0
    bias: int = 0
    has_addend: bool = False
    addend: int = 0
    has_clamp: bool = False
    dst_scale: int = 0
    dst_zero_point: int = 0
    sum_scale: float = 1
    sum_zero_point: float = 0
    low: float = -inf
    high: float = inf
    activations: int = 0


class Output(NamedTuple):
    """C's `struct output`: where sums go."""

    fusion: Fusion
    src_zero_point: int
    weights_zero_point: int
    corrects_rows: bool
    epilogue: tuple[Any, ...]


def output_of(
    program: Program,
    epilogue: ProductEpilogue,
    row_axes: Sequence[int],
    col_axis: int,
    *,
    integer: bool = False,
) -> Output:
    """The output of a product whose sums are s32 if `integer`."""
    matrix, dst = epilogue.as_matrix(row_axes, col_axis), epilogue.operands[0]
    source, weights = epilogue.src_zero_point, epilogue.weights_zero_point
    corrects_rows = bool(weights or (source and any(matrix.operands[source].row_strides)))
    fusion = _fusion(_Stages(matrix, dst.dims[col_axis]), dst.dtype, integer)
    if fusion.kind == lib.FUSION_REGISTERS and corrects_rows:
        fusion = Fusion()
    return Output(fusion, source, weights, corrects_rows, matrix.struct(program))


class _Stages:
    """Takes an epilogue's stages from the front, while they fit."""

    def __init__(self, matrix: EpilogueMatrix, cols: int) -> None:
        self.left, self.operands, self.cols = list(reversed(matrix.stages)), matrix.operands, cols

    def next_is(self, kind: int) -> bool:
        return bool(self.left) and self.left[-1].kind == kind

    def take_operand(self, binary: int | None, fits: Callable[[Operand], bool]) -> int:
        """The index of the next stage's operand, or 0. None asks for a zero point's stage."""
        if not self.next_is(lib.STAGE_ZERO_POINT if binary is None else lib.STAGE_BINARY):
            return 0
        stage = self.left[-1]
        is_plain = binary in (None, stage.binary) and not (stage.scale or stage.zero_point)
        return self.left.pop().operand if is_plain and fits(self.operands[stage.operand]) else 0

    def is_contiguous(self, operand: Operand) -> bool:
        return operand.col_stride == 1 or self.cols == 1

    def is_bias(self, operand: Operand) -> bool:
        return _is_by_column(operand) and self.is_contiguous(operand)

    def is_like_dst(self, operand: Operand) -> bool:
        return operand.type == self.operands[0].type and self.is_contiguous(operand)


def _is_by_column(operand: Operand) -> bool:
    is_vector = operand.col_stride in (0, 1) and not any(operand.row_strides)
    return is_vector and operand.type == F32.code


def _is_constant(operand: Operand) -> bool:
    return not operand.col_stride and not any(operand.row_strides)


def _is_one_float(operand: Operand) -> bool:
    return operand.type == F32.code and _is_constant(operand)


def _fusion(stages: _Stages, dtype: DataType, integer: bool) -> Fusion:
    """Matches the stages against the usual epilogue. If they differ, the result has no kind."""
    if not stages.is_contiguous(stages.operands[0]):
        return Fusion()
    is_bare = not stages.left
    fusion = Fusion(
        src_scale=stages.take_operand(lib.BINARY_MUL, _is_one_float),
        weights_scale=stages.take_operand(lib.BINARY_MUL, _is_by_column),
        bias=stages.take_operand(lib.BINARY_ADD, stages.is_bias),
    )
    if stages.next_is(lib.STAGE_SUM) and abs(stages.left[-1].sum_scale) < 1e12:
        stage = stages.left.pop()
        fusion = fusion._replace(
            has_addend=True, sum_scale=stage.sum_scale, sum_zero_point=stage.sum_zero_point
        )
    elif not dtype.is_integer and (
        addend := stages.take_operand(lib.BINARY_ADD, stages.is_like_dst)
    ):
        fusion = fusion._replace(has_addend=True, addend=addend)
    if stages.next_is(lib.STAGE_ELTWISE):
        algorithm, alpha, beta = stages.left[-1].eltwise
        if algorithm == lib.ELTWISE_CLIP or (algorithm == lib.ELTWISE_RELU and alpha == 0):
            stages.left.pop()
            high = beta if algorithm == lib.ELTWISE_CLIP else inf
            fusion = fusion._replace(has_clamp=True, low=alpha, high=high)
    if dtype is F32 and all(stage.kind == lib.STAGE_ELTWISE for stage in stages.left):
        fusion = fusion._replace(activations=len(stages.left))
        stages.left.clear()

    kind = lib.FUSION_NONE
    if integer and dtype in INT8_TYPES:
        kind = lib.FUSION_QUANTIZED
        fusion = fusion._replace(
            dst_scale=stages.take_operand(lib.BINARY_DIV, _is_one_float),
            dst_zero_point=stages.take_operand(None, _is_constant),
        )
    elif integer and dtype is S32 and is_bare:
        kind = lib.FUSION_REGISTERS
    elif dtype in (F32, BF16):
        scales_sum = (fusion.sum_scale, fusion.sum_zero_point) != (1, 0)
        is_scaled = fusion.src_scale or fusion.weights_scale or scales_sum
        in_registers = dtype is F32 and not integer and not is_scaled
        kind = lib.FUSION_REGISTERS if in_registers else lib.FUSION_FLOAT
    return Fusion() if stages.left or kind == lib.FUSION_NONE else fusion._replace(kind=kind)
