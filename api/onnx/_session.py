"""`InferenceSession`: a model behind ONNX Runtime's interface."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from primdnn.engine import parse
from primdnn.engine.dispatch.engine import Engine, thread_count
from primdnn.engine.errors import Error, invalid, shown
from primdnn.engine.untraced import untraced
from primdnn.onnx._load import load
from primdnn.onnx._options import RunOptions, SessionOptions
from primdnn.onnx._runtime import CPU_PROVIDER

if TYPE_CHECKING:
    from primdnn.graph.frontends.onnx.source import Declared


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the file declares it. Each of `shape` is a size, a name or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What a file says about itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Loads a path, bytes or a `ModelProto`. It runs on the CPU, whatever `providers` says.

    `path_or_bytes` is ONNX Runtime's keyword for `source`.
    """

    def __init__(
        self,
        source: Any = None,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        path_or_bytes: Any = None,
        disabled_optimizers: Iterable[str] | None = None,
        enable_fallback: bool = True,
    ) -> None:
        options = parse.optional(parse.instance_of(SessionOptions))("sess_options", sess_options)
        self._options: SessionOptions = options or SessionOptions()
        threads = parse.integer("intra_op_num_threads", self._options.intra_op_num_threads)
        engine = Engine(
            threads=thread_count("intra_op_num_threads", threads) if threads > 0 else None
        )
        self._model = load(path_or_bytes if source is None else source, engine=engine)
        self._places = {each.name: place for place, each in enumerate(self._model.outputs)}

    @untraced
    def run(
        self,
        output_names: Sequence[str] | None,
        feeds: Mapping[str, Any] | None = None,
        run_options: RunOptions | None = None,
        *,
        input_feed: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        """The named outputs, or with no names all. `input_feed` is another keyword for `feeds`."""
        feeds = input_feed if feeds is None else feeds
        if not isinstance(feeds, Mapping):
            raise invalid("feeds", feeds, "it must map each input's name to its value")
        places = self._places_of(output_names) if output_names else None
        if run_options is not None and run_options.terminate:
            raise Error("run_options.terminate is set, so the model was not run")
        outputs = self._model.run(feeds)
        if places is not None:
            outputs = [outputs[place] for place in places]
        return [np.asarray(y, order="C") if isinstance(y, np.ndarray) else y for y in outputs]

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no initializer."""
        return _described(self._model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order that `run` gives them."""
        return _described(self._model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value, which a feed may replace."""
        return _described(self._model.overridable if self._model.lists_overridable else [])

    def get_modelmeta(self) -> ModelMetadata:
        """The file's producer, descriptions and custom properties."""
        return ModelMetadata(*deepcopy(self._model.metadata))

    def get_session_options(self) -> SessionOptions:
        """The options that it was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """Only the CPU's."""
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU's provider has none."""
        return {CPU_PROVIDER: {}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Has no effect: there is one provider."""

    def disable_fallback(self) -> None:
        """Has no effect: there is no other provider to fall back to."""

    def enable_fallback(self) -> None:
        """Has no effect: there is no other provider to fall back to."""

    def end_profiling(self) -> str:
        """The empty name of a profile that was not written. `Model.profile` makes profiles."""
        return ""

    def _places_of(self, names: Sequence[str]) -> list[int]:
        try:
            if not isinstance(names, str):
                return [self._places[name] for name in names]
        except (KeyError, TypeError):
            pass
        rule = f"it must be None, or a list of names from {shown(list(self._places))}"
        raise invalid("output_names", names, rule)


def _described(declared: Iterable[Declared]) -> list[NodeArg]:
    return [NodeArg(each.name, each.type, list(each.dims or ())) for each in declared]
