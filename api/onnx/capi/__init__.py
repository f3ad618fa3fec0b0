"""The place where programs look for ONNX Runtime's exceptions."""
