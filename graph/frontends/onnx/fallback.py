"""Runs a node that has no native form on `onnx.reference`, and makes that visible.

Only this needs the whole `onnx` package, so it is imported where it is used.
"""

import warnings
from collections.abc import Iterable, Mapping
from time import perf_counter
from typing import Any

import numpy as np

from primdnn.engine.errors import (
    InvalidArgumentsError,
    PerformanceWarning,
    UnimplementedError,
    callers_level,
    printable,
)
from primdnn.graph.frontends.onnx.reference_faults import fault_of_reference
from primdnn.graph.frontends.onnx.source import SourceNode
from primdnn.graph.report import ModelStepTime, Report


class Fallback:
    """The reference, for one model. It warns once."""

    def __init__(self, opsets: dict[str, int], *, allowed: bool) -> None:
        self._opsets, self._allowed = opsets, allowed
        self._has_warned = False
        self._evaluators: dict[tuple[Any, ...], Any] = {}

    def check_known(self, nodes: Iterable[SourceNode]) -> None:
        """Raises if the reference lacks any of these operators too."""
        operators = {(node.domain, node.op_type) for node in nodes}
        unknown = [
            f"{op_type} (domain {domain or 'ai.onnx'}, opset {self._opsets.get(domain, 'missing')})"
            for domain, op_type in sorted(operators)
            if not self._knows(domain, op_type)
        ]
        if unknown:
            listed = printable(", ".join(unknown))
            raise UnimplementedError(f"neither primdnn nor onnx.reference has: {listed}")

    def announce(self, reasons: Iterable[tuple[SourceNode, str]]) -> None:
        """Warns that these nodes fall back, or raises if they cannot."""
        by_operator = {node.op_type: (node, reason) for node, reason in reasons}
        for node, reason in by_operator.values():
            if not self._knows(node.domain, node.op_type):
                raise UnimplementedError(f"{node.label} cannot run, because {reason}")
        listed = printable(
            "; ".join(f"{op}, because {why}" for op, (_, why) in by_operator.items())
        )
        if by_operator and not self._allowed:
            raise UnimplementedError(f"allow_reference=False forbids onnx.reference for {listed}")
        if by_operator and not self._has_warned:
            self._has_warned = True
            message = f"these operators run on the slow onnx.reference: {listed}"
            warnings.warn(message, PerformanceWarning, stacklevel=callers_level())

    def run(
        self, node: SourceNode, reason: str, feeds: Mapping[str, Any], report: Report | None
    ) -> list[Any]:
        """The node's outputs, from the values that it reads."""
        start, key = perf_counter(), (id(node), *[_signature(value) for value in feeds.values()])
        try:
            if fault := fault_of_reference(node, self._opsets.get("", 1), feeds):
                raise NotImplementedError(f"it {fault}")
            if key not in self._evaluators:
                self._evaluators[key] = self._evaluator(node, feeds)
            with np.errstate(all="ignore"):
                results = iter(self._evaluators[key].run(None, dict(feeds)))
        except MemoryError:
            raise
        except Exception as error:  # the reference raises whatever NumPy does
            kind = (
                UnimplementedError
                if isinstance(error, NotImplementedError)
                else InvalidArgumentsError
            )
            cause = printable(" ".join(str(error.__cause__ or error).split())[:300])
            raise kind(f"{node.label}: {reason}, and onnx.reference failed: {cause}") from None
        if report:
            report.fallbacks[f"{node.op_type} {node.name}"] = reason
            seconds = perf_counter() - start
            report.steps.append(
                ModelStepTime(node.op_type, "onnx.reference", seconds, (node.name,))
            )
        outputs = [next(results) if name else None for name in node.outputs]
        return [np.asarray(each) if isinstance(each, np.generic) else each for each in outputs]

    def _knows(self, domain: str, op_type: str) -> bool:
        import onnx

        if domain == "ai.onnx.ml":  # the reference has only part of this domain
            from onnx.reference.ops.aionnxml import load_op

            try:
                load_op(domain, op_type, self._opsets.get(domain))
            except (NotImplementedError, ValueError):
                return False
        return domain in self._opsets and bool(
            onnx.defs.has(op_type, self._version(domain), domain)
        )

    def _version(self, domain: str) -> int:
        """The library takes only what fits in an int."""
        return min(max(self._opsets[domain], 0), 1 << 20)

    def _evaluator(self, node: SourceNode, feeds: Mapping[str, Any]) -> Any:
        from onnx import NodeProto, defs, helper
        from onnx.reference import ReferenceEvaluator

        schema = defs.get_schema(node.op_type, self._version(node.domain), node.domain)
        if unknown := node.attrs.keys() - schema.attributes.keys():
            raise NotImplementedError(f"it would ignore the attribute {min(unknown)}")
        proto = NodeProto.FromString(node.serialized)
        proto.domain = node.domain
        inputs = [_value_info(name, value) for name, value in feeds.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.outputs if name]
        graph = helper.make_graph([proto], "fallback", inputs, outputs)
        opsets = [helper.make_opsetid(domain, version) for domain, version in self._opsets.items()]
        return ReferenceEvaluator(helper.make_model(graph, opset_imports=opsets))


def _signature(value: Any) -> object:
    return (value.dtype, value.ndim) if isinstance(value, np.ndarray) else type(value)


def _value_info(name: str, value: Any) -> Any:
    """An operator that is defined by a function needs its inputs' types."""
    from onnx import helper

    if not isinstance(value, np.ndarray):
        return helper.make_empty_tensor_value_info(name)
    code = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, code, [None] * value.ndim)
