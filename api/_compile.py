"""`compile`, the door to the tracing front end, and the restorer of every `Model`."""

from collections.abc import Callable
from typing import Any

from primdnn.engine import parse, pickles
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.errors import invalid
from primdnn.engine.untraced import untraced
from primdnn.graph.frontends.trace.model import TracedModel
from primdnn.graph.model import Model

__all__ = ["Model", "compile"]


@untraced
def compile(function: Callable[..., Any], *, engine: Engine | None = None) -> Model:
    """Turns a function of `primdnn.functional` calls and NumPy's operators into a `Model`.

    The function runs on traced tensors, once for all sizes. The arrays that it closes over are
    constants, and must not change afterwards.
    """
    if not callable(function):
        raise invalid("function", function, "it must be callable")
    engine = parse.optional(parse.instance_of(Engine))("engine", engine)
    return TracedModel(function, engine or Engine())


@pickles.restores("Model")
def _restore(*, engine: Engine, function: bytes | None = None, onnx: bytes | None = None) -> Model:
    """`function` is what cloudpickle made of it."""
    if function is None:
        from primdnn.onnx import load

        return load(onnx, engine=engine)
    import cloudpickle

    return compile(cloudpickle.loads(function), engine=engine)
