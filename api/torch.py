"""The back end of `torch.compile(model, backend="primdnn")`, which PyTorch finds by itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from primdnn.engine import parse
from primdnn.engine.errors import invalid

__all__ = ["backend"]


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph that PyTorch has captured. Inductor's `mode` has no effect here.

    `options` may hold `freeze`, a promise that no parameter will change, and `winograd`, which
    False rules out for every convolution.
    """
    from primdnn.graph.frontends.torch.backend import compile_graph
    from primdnn.graph.frontends.torch.region import Options

    flags = {}
    for name, value in (options or {}).items():
        if name not in Options._fields:
            raise invalid("an option", name, f"it must be one of {', '.join(Options._fields)}")
        flags[name] = parse.flag(f"options[{name!r}]", value)
    return compile_graph(graph, example_inputs, Options(**flags))
