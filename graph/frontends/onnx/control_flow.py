"""`If`, `Loop` and `Scan`, where Python decides how often a subgraph runs, and optional values."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

from primdnn.engine.errors import Error, InvalidArgumentsError, UnimplementedError
from primdnn.graph.frontends.onnx.source import Declared, SourceNode

# Takes the name of the attribute that holds a subgraph, and its inputs.
RunSubgraph = Callable[[str, list[Any]], list[Any]]


def run(node: SourceNode, inputs: list[Any], run_subgraph: RunSubgraph, opset: int) -> list[Any]:
    """The node's outputs."""
    try:
        if node.op_type == "If":
            outputs = run_subgraph("then_branch" if inputs[0].item() else "else_branch", [])
        elif node.op_type.startswith("Optional"):
            outputs = [_optional(node.op_type, *inputs)]
        elif node.op_type == "Loop":
            outputs = _loop(inputs, run_subgraph, **node.attrs)
        elif opset >= 9:
            outputs = _scan(inputs, run_subgraph, **node.attrs)
        else:
            outputs = _batched_scan(inputs, run_subgraph, **node.attrs)
    except Error as error:
        raise type(error)(f"{node.label}: {error}") from None
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        cause = f"its inputs, attributes or subgraphs do not suit the operator: {error}"
        raise InvalidArgumentsError(f"{node.label}: {cause}") from error
    if len(outputs) < len(node.outputs):
        raise InvalidArgumentsError(f"{node.label}: its subgraph has too few outputs")
    return outputs


def _optional(op_type: str, value: Any = None) -> Any:
    """An optional value is its element, or None."""
    if op_type == "OptionalGetElement" and value is None:
        raise InvalidArgumentsError("its input has no element")
    return np.array(value is not None) if op_type == "OptionalHasElement" else value


def _stacked(steps: list[list[Any]], declared: Sequence[Declared]) -> list[Any]:
    """Each step's outputs along a new first axis. With no steps, only the file knows their type."""
    if steps:
        return [np.stack(each) for each in zip(*steps, strict=True)]
    return [
        np.empty(
            (0, *[size if isinstance(size, int) else 0 for size in each.dims or ()]), each.dtype
        )
        for each in declared
    ]


def _loop(inputs: list[Any], run_subgraph: RunSubgraph, *, body: Any) -> list[Any]:
    (limit, condition), carried = [*inputs, None, None][:2], inputs[2:]
    going = np.array(True) if condition is None else condition
    steps = []
    for index in count() if limit is None else range(limit.item()):
        if not going.item():
            break
        going, *outputs = run_subgraph("body", [np.array(index, np.int64), going, *carried])
        carried, scanned = outputs[: len(carried)], outputs[len(carried) :]
        steps += [scanned] if scanned else []
    return [*carried, *_stacked(steps, body.outputs[1 + len(carried) :])]


def _scan(
    inputs: list[Any],
    run_subgraph: RunSubgraph,
    *,
    body: Any,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Any]:
    carried, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    for index, axis in enumerate(scan_input_axes):
        scanned[index] = np.moveaxis(scanned[index], axis, 0)
    for index, is_reversed in enumerate(scan_input_directions):
        scanned[index] = scanned[index][:: -1 if is_reversed else 1]
    steps = []
    for slices in zip(*scanned, strict=True):
        outputs = run_subgraph("body", [*carried, *map(np.asarray, slices)])
        carried = outputs[: len(carried)]
        steps.append(outputs[len(carried) :])
    results = _stacked(steps, body.outputs[len(carried) :])
    for index, is_reversed in enumerate(scan_output_directions):
        results[index] = results[index][:: -1 if is_reversed else 1]
    for index, axis in enumerate(scan_output_axes):
        results[index] = np.moveaxis(results[index], 0, axis)
    return [*carried, *results]


def _batched_scan(
    inputs: list[Any],
    run_subgraph: RunSubgraph,
    *,
    body: Any,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> list[Any]:
    """In opset 8, the first input was each entry's length, and all the rest had a batch axis."""
    if inputs[0] is not None:
        raise UnimplementedError("sequence_lens is not supported")
    options = {"num_scan_inputs": num_scan_inputs, "scan_input_directions": directions}
    entries = [
        _scan([*map(np.asarray, entry)], run_subgraph, body=body, **options)  # type: ignore[arg-type]
        for entry in zip(*inputs[1:], strict=True)
    ]
    return _stacked(entries, body.outputs)
