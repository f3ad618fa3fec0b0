"""How each runtime opens an ONNX file. Each is imported only then, so that this can be timed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .libraries import Loaded, Settings
from .onnx_feeds import SIZES, Feeds, feeds
from .onnx_files import onnx_file

# Takes the inputs, and returns the first output.
Run = Callable[[Feeds], Any]


def open_primdnn(path: Path, settings: Settings, example: Feeds) -> Run:
    """A model that takes any shape."""
    import primdnn as dnn

    model = dnn.onnx.load(path, engine=dnn.Engine(threads=settings.threads, isa=settings.isa))
    return lambda inputs: model.run(inputs)[0]


def open_onnxruntime(path: Path, settings: Settings, example: Feeds) -> Run:
    """A session with the default optimizations, which takes any shape."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)[0]


def openvino_config(settings: Settings) -> dict[str, Any]:
    """f32, and tuned for latency."""
    return {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": settings.threads,
        "ENABLE_HYPER_THREADING": True,  # or two virtual CPUs may count as one core
    }


def open_openvino(path: Path, settings: Settings, example: Feeds) -> Run:
    """A model that is compiled for the example's shapes, and copies neither inputs nor outputs."""
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in example.items() if array.ndim})
    request = core.compile_model(model, "CPU", openvino_config(settings)).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


OPENERS = {"primdnn": open_primdnn, "onnxruntime": open_onnxruntime, "openvino": open_openvino}


def load_model(runtime: str, model: str, settings: Settings) -> Loaded:
    """One of the suite's models, on its usual inputs."""
    inputs = feeds(model, SIZES[model])
    run = OPENERS[runtime](onnx_file(model), settings, inputs)
    return Loaded.returning(lambda: run(inputs))
