"""ONNX files. Importing this needs the `onnx` package."""
