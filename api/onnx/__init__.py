"""ONNX models: `load`, and ONNX Runtime's Python interface."""

from primdnn.onnx._load import load
from primdnn.onnx._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from primdnn.onnx._runtime import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    replace_onnxruntime,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from primdnn.onnx._session import InferenceSession, ModelMetadata, NodeArg

# The release of ONNX Runtime whose interface this follows. Programs check it for a minimum.
__version__ = "1.32.0"

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
