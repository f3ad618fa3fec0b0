# The public names. `__init__.py` reads these imports, and makes each on first use.

from primdnn import functional, quantized
from primdnn._cache import CacheInfo, cache_clear, cache_info, set_cache_limit
from primdnn._prepare import Prepared, prepare
from primdnn._reorder import reorder
from primdnn._tune import tune
from primdnn.engine.describe.attr import Attr, PostOp
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.enums import DataType, PropKind, Status
from primdnn.engine.errors import (
    Error,
    InvalidArgumentsError,
    PerformanceWarning,
    UnimplementedError,
)
from primdnn.engine.profile import Profile
from primdnn.engine.runtime.event import Event
from primdnn.engine.runtime.primitive import Primitive
from primdnn.engine.runtime.stream import Plan, Stream
from primdnn.engine.tensor.memory import Memory
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.attention import AttentionDesc
from primdnn.primitives.binary import BinaryDesc, SumDesc
from primdnn.primitives.concat import ConcatDesc
from primdnn.primitives.convolution import ConvolutionDesc, DeconvolutionDesc
from primdnn.primitives.eltwise import EltwiseDesc
from primdnn.primitives.inner_product import InnerProductDesc
from primdnn.primitives.matmul import MatmulDesc
from primdnn.primitives.norm import BatchNormDesc, GroupNormDesc, LayerNormDesc
from primdnn.primitives.pooling import PoolingDesc
from primdnn.primitives.reduction import ReductionDesc
from primdnn.primitives.reorder import ReorderDesc, ReshapeDesc, TransposeDesc
from primdnn.primitives.resampling import ResamplingDesc
from primdnn.primitives.roi import RoiAlignDesc, RoiPoolingDesc
from primdnn.primitives.softmax import SoftmaxDesc

__version__: str

__all__ = [
    "AttentionDesc",
    "Attr",
    "BatchNormDesc",
    "BinaryDesc",
    "CacheInfo",
    "ConcatDesc",
    "ConvolutionDesc",
    "DataType",
    "DeconvolutionDesc",
    "Descriptor",
    "EltwiseDesc",
    "Engine",
    "Error",
    "Event",
    "GroupNormDesc",
    "InnerProductDesc",
    "InvalidArgumentsError",
    "LayerNormDesc",
    "MatmulDesc",
    "Memory",
    "MemoryDesc",
    "PerformanceWarning",
    "Plan",
    "PoolingDesc",
    "PostOp",
    "Prepared",
    "Primitive",
    "PrimitiveDesc",
    "Profile",
    "PropKind",
    "ReductionDesc",
    "ReorderDesc",
    "ResamplingDesc",
    "ReshapeDesc",
    "RoiAlignDesc",
    "RoiPoolingDesc",
    "SoftmaxDesc",
    "Status",
    "Stream",
    "SumDesc",
    "TransposeDesc",
    "UnimplementedError",
    "cache_clear",
    "cache_info",
    "functional",
    "prepare",
    "quantized",
    "reorder",
    "set_cache_limit",
    "tune",
]
