"""`OnnxModel`: a `Model` that comes from an ONNX file."""

from collections.abc import Mapping
from typing import Any

from primdnn.engine import pickles
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.errors import Error, InvalidArgumentsError, shown
from primdnn.graph.frontends.onnx.fallback import Fallback
from primdnn.graph.frontends.onnx.feeds import checked_feed
from primdnn.graph.frontends.onnx.importer import is_control_flow
from primdnn.graph.frontends.onnx.reading import Origin, read_model, self_contained
from primdnn.graph.frontends.onnx.registry import find_operator
from primdnn.graph.frontends.onnx.source import Declared, Known, SourceGraph
from primdnn.graph.frontends.onnx.stages import Context, Stages
from primdnn.graph.model import Model
from primdnn.graph.report import Report
from primdnn.graph.resources import Resources


class _Constants(dict[str, Known]):
    """A file's constants. After `clear`, which lets packing free them, they are read again."""

    def __init__(self, constants: Mapping[str, Known], origin: Origin) -> None:
        super().__init__(constants)
        self._origin, self._names = origin, frozenset(constants)
        self._stamp = origin.stamp()

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __missing__(self, name: str) -> Known:
        if name not in self._names:
            raise KeyError(name)
        check_unchanged(self._origin, self._stamp)
        self.update(read_model(self._origin).graph.constants)
        return self[name]


def check_unchanged(origin: Origin, stamp: object) -> None:
    """Raises if a model's file is no longer the one that was loaded."""
    if origin.stamp() != stamp:
        raise Error(f"this needs {shown(str(origin.path))} again, but it has changed or is gone")


class OnnxModel(Model):
    """It takes inputs by position or name. One output comes alone, and several as a tuple."""

    def __init__(self, origin: Origin, engine: Engine) -> None:
        super().__init__(Resources(engine))
        self._origin, self._stamp = origin, origin.stamp()
        source, opsets, ir_version, self.metadata = read_model(origin)
        self.inputs = [each for each in source.inputs if each.name not in source.constants]
        self.outputs = source.outputs
        # Old files list every initializer as an input.
        self.overridable = [each for each in source.inputs if each.name in source.constants]
        self.lists_overridable = ir_version >= 4
        self._declared = {each.name: each for each in source.inputs}
        self._required = frozenset(each.name for each in self.inputs)
        self._context = Context(opsets, self._resources, _fallback_for(source, opsets, engine))
        self._constants = _Constants(source.constants, origin)
        source.constants = {}
        self._stages = Stages(source, self._constants, self._context, is_top=True)
        self._overridden: dict[frozenset[str], Stages] = {}

        if draft := self._stages.build_ahead():
            # A model that is one stage for every call has no more need of the file's constants.
            if draft.stop is None:
                self._resources.weights.shared = False
                self._constants.clear()
            self._stages.add_stage(0, draft)

    def run(self, feeds: Mapping[str, Any], report: Report | None = None) -> list[Any]:
        """Every output, in the file's order."""
        stages = self._stages
        if feeds.keys() != self._required:
            feeds = {each.name: None for each in self.inputs if _is_optional(each)} | dict(feeds)
            stages = self._stages_for(feeds)
        declared = self._declared
        return stages.run({n: checked_feed(declared[n], v) for n, v in feeds.items()}, report)

    def __reduce__(self) -> pickles.Reduced:
        check_unchanged(self._origin, self._stamp)
        return pickles.reduced("Model", engine=self.engine, onnx=self_contained(self._origin))

    def __repr__(self) -> str:
        names = [", ".join(each.name for each in side) for side in (self.inputs, self.outputs)]
        return f"<Model from ONNX: {shown(names[0])} to {shown(names[1])}>"

    def _run(self, inputs: tuple[Any, ...], named: dict[str, Any], report: Report | None) -> Any:
        feeds = {each.name: value for each, value in zip(self.inputs, inputs, strict=False)}
        if len(inputs) > len(feeds) or feeds.keys() & named.keys():
            raise self._wrong_names(
                [f"there are {len(inputs)} by position and {len(named)} by name"]
            )
        outputs = self.run(feeds | named, report)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _stages_for(self, feeds: Mapping[str, Any]) -> Stages:
        """For a call that overrides initializers, which other stages treat as constants."""
        faults = [
            f"{shown(each.name)} is missing" for each in self.inputs if each.name not in feeds
        ]
        faults += [f"{shown(name)} is unexpected" for name in feeds if name not in self._declared]
        if faults:
            raise self._wrong_names(faults)
        key = frozenset(feeds)
        if key not in self._overridden:
            source = self._stages.source
            self._overridden[key] = Stages(source, self._constants, self._context, is_top=True)
        return self._overridden[key]

    def _wrong_names(self, faults: list[str]) -> InvalidArgumentsError:
        names = ", ".join(shown(each.name) for each in self.inputs) or "none"
        return InvalidArgumentsError(f"{' and '.join(faults)}: the model's inputs are {names}")


def _is_optional(declared: Declared) -> bool:
    return declared.type.startswith("optional")


def _fallback_for(source: SourceGraph, opsets: dict[str, int], engine: Engine) -> Fallback:
    """Checks at load that every operator can run somewhere."""
    fallback = Fallback(opsets, allowed=engine.allow_reference)
    nodes = [n for n in source.all_nodes() if not (is_control_flow(n) or find_operator(n, opsets))]
    fallback.check_known(nodes)
    fallback.announce((node, "it has no native form") for node in nodes)
    return fallback
