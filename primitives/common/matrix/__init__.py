"""Products of matrices, which matmul and every direction of inner product are."""

from primdnn.primitives.common.matrix.gemv import Gemv, GemvOfColumns
from primdnn.primitives.common.matrix.narrow import NarrowGemm, NarrowGemv
from primdnn.primitives.common.matrix.packed import PackedGemm
from primdnn.primitives.common.matrix.plain import PlainGemm, SmallGemm
from primdnn.primitives.common.matrix.split import SplitGemm

# In order of preference where costs tie.
MATRIX_PRODUCTS = (
    PackedGemm,
    Gemv,
    GemvOfColumns,
    PlainGemm,
    SmallGemm,
    SplitGemm,
    NarrowGemm,
    NarrowGemv,
)
