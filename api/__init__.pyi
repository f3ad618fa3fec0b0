# The public names. `lazy_loader` reads these imports, which must be relative, and runs each when
# its name is first used.

from . import functional, quantized
from . import onnx as onnx
from ._cache import CacheInfo, cache_clear, cache_info, set_cache_limit
from ._compile import Model, compile
from ._prepare import Prepared, prepare
from ._quantized_weights import QuantizedWeights, quantize_weights
from ._reorder import reorder
from ._tune import tune
from .engine.describe.attr import Attr, PostOp
from .engine.describe.descriptor import Descriptor
from .engine.dispatch.engine import Engine
from .engine.dispatch.primitive_desc import PrimitiveDesc
from .engine.enums import DataType, PropKind, Status
from .engine.errors import (
    Error,
    InvalidArgumentsError,
    PerformanceWarning,
    UnimplementedError,
)
from .engine.profile import Profile
from .engine.runtime.event import Event
from .engine.runtime.primitive import Primitive
from .engine.runtime.spinning import set_spin_time
from .engine.runtime.stream import Plan, Stream
from .engine.tensor.memory import Memory
from .engine.tensor.memory_desc import MemoryDesc
from .primitives.attention import AttentionDesc
from .primitives.binary import BinaryDesc, SumDesc
from .primitives.concat import ConcatDesc
from .primitives.convolution import ConvolutionDesc, DeconvolutionDesc
from .primitives.eltwise import EltwiseDesc
from .primitives.indexing import (
    ArgMaxDesc,
    ArgMinDesc,
    CumsumDesc,
    GatherDesc,
    GatherElementsDesc,
    GatherWeightsDesc,
    PadDesc,
    RotaryDesc,
    ScatterDesc,
    ScatterElementsDesc,
    SelectDesc,
    TopKDesc,
)
from .primitives.inner_product import InnerProductDesc
from .primitives.lrn import LrnDesc
from .primitives.matmul import MatmulDesc
from .primitives.norm import BatchNormDesc, GroupNormDesc, LayerNormDesc
from .primitives.pooling import AdaptivePoolingDesc, PoolingDesc
from .primitives.prelu import PreluDesc
from .primitives.reduction import ReductionDesc
from .primitives.reorder import CastDesc, ReorderDesc, ReshapeDesc, TransposeDesc
from .primitives.resampling import ResamplingDesc
from .primitives.rnn import RnnDesc
from .primitives.roi import RoiAlignDesc, RoiPoolingDesc
from .primitives.shuffle import ShuffleDesc
from .primitives.softmax import SoftmaxDesc

__version__: str

__all__ = [
    "AdaptivePoolingDesc",
    "ArgMaxDesc",
    "ArgMinDesc",
    "AttentionDesc",
    "Attr",
    "BatchNormDesc",
    "BinaryDesc",
    "CacheInfo",
    "CastDesc",
    "ConcatDesc",
    "ConvolutionDesc",
    "CumsumDesc",
    "DataType",
    "DeconvolutionDesc",
    "Descriptor",
    "EltwiseDesc",
    "Engine",
    "Error",
    "Event",
    "GatherDesc",
    "GatherElementsDesc",
    "GatherWeightsDesc",
    "GroupNormDesc",
    "InnerProductDesc",
    "InvalidArgumentsError",
    "LayerNormDesc",
    "LrnDesc",
    "MatmulDesc",
    "Memory",
    "MemoryDesc",
    "Model",
    "PadDesc",
    "PerformanceWarning",
    "Plan",
    "PoolingDesc",
    "PostOp",
    "PreluDesc",
    "Prepared",
    "Primitive",
    "PrimitiveDesc",
    "Profile",
    "PropKind",
    "QuantizedWeights",
    "ReductionDesc",
    "ReorderDesc",
    "ResamplingDesc",
    "ReshapeDesc",
    "RnnDesc",
    "RoiAlignDesc",
    "RoiPoolingDesc",
    "RotaryDesc",
    "ScatterDesc",
    "ScatterElementsDesc",
    "SelectDesc",
    "ShuffleDesc",
    "SoftmaxDesc",
    "Status",
    "Stream",
    "SumDesc",
    "TopKDesc",
    "TransposeDesc",
    "UnimplementedError",
    "cache_clear",
    "cache_info",
    "compile",
    "functional",
    "prepare",
    "quantize_weights",
    "quantized",
    "reorder",
    "set_cache_limit",
    "set_spin_time",
    "tune",
]
