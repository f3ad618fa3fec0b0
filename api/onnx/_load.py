"""`load`, the door to the ONNX front end, which needs the `onnx` extra."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from primdnn.engine import parse
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.untraced import untraced

if TYPE_CHECKING:
    from primdnn.graph.frontends.onnx.model import OnnxModel

if find_spec("onnx") is None:
    _HINT = 'pip install ".[onnx]" in primdnn\'s folder'
    raise ModuleNotFoundError(f"primdnn.onnx needs the onnx extra: {_HINT}", name="onnx")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes many objects that stay alive, and looking through them frees little."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


@untraced
def load(source: Any, *, engine: Engine | None = None) -> OnnxModel:
    """A model from a path, bytes or a `ModelProto`. It takes inputs by position or name."""
    with _collector_paused():
        from primdnn.graph.frontends.onnx.model import OnnxModel
        from primdnn.graph.frontends.onnx.reading import Origin

        engine = parse.optional(parse.instance_of(Engine))("engine", engine)
        return OnnxModel(Origin.of(source), engine or Engine())
