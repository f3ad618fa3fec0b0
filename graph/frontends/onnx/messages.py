"""The protobuf messages of the `onnx` package, without the rest of it.

Importing `onnx` takes longer than loading most models, nearly all of it in ml_dtypes. So only the
generated module is run here. `import onnx` later finds the same classes, which protobuf keeps.
"""

from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

_package = find_spec("onnx")
assert _package and _package.origin, "primdnn.onnx checks that the extra is installed"
_spec = spec_from_file_location("onnx_ml_pb2", Path(_package.origin).with_name("onnx_ml_pb2.py"))
assert _spec and _spec.loader
messages: Any = module_from_spec(_spec)
_spec.loader.exec_module(messages)
