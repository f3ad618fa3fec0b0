"""ONNX models: `load`, and ONNX Runtime's Python interface."""

from primdnn.onnx._load import load

__all__ = ["load"]
