"""`Model`: a whole network, from any front end."""

from typing import Any

from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.profile import Profile
from primdnn.engine.untraced import untraced
from primdnn.graph.report import Report
from primdnn.graph.resources import Resources


class Model:
    """What `compile` and `onnx.load` return. Call it with its inputs, of any size and layout.

    Its results are new arrays that belong to the caller. Many threads may call it at once.
    """

    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @property
    def engine(self) -> Engine:
        """The engine."""
        return self._resources.engine

    @untraced
    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Runs the model. The first call with each shape also plans it."""
        return self._run(inputs, named, None)

    @untraced
    def profile(self, /, *inputs: Any, **named: Any) -> Profile:
        """Runs the model once, and returns each step's name, implementation, time and nodes."""
        report = Report()
        self._run(inputs, named, report)
        return Profile(report.steps)

    @untraced
    def explain(self, /, *inputs: Any, **named: Any) -> str:
        """Runs the model once, and says what was fused, converted, folded, and fell back."""
        report = Report()
        self._run(inputs, named, report)
        return report.explanation(self._resources.weights.nbytes)

    def _run(self, inputs: tuple[Any, ...], named: dict[str, Any], report: Report | None) -> Any:
        raise NotImplementedError
