"""ONNX Runtime's exceptions. Each is the error that primdnn raises in its place."""

from primdnn.engine.errors import Error, InvalidArgumentsError, UnimplementedError

Fail = RuntimeException = EngineError = EPFail = Error
InvalidArgument = InvalidGraph = InvalidProtobuf = NoModel = NoSuchFile = InvalidArgumentsError
NotImplemented = UnimplementedError
