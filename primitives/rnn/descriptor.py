"""`RnnDesc`, and its problem."""

from dataclasses import dataclass
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import (
    Descriptor,
    parse_optional_tensor,
    parse_prop_kind,
    parse_tensor,
)
from primdnn.engine.describe.problem import Problem, check_dims, check_type, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32, FLOAT_TYPES
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense
from primdnn.primitives.common.lengths import LENGTH_TYPES, add_lengths_check, check_lengths_desc

GATES = {"lstm": 4, "gru": 3, "tanh": 1, "relu": 1}
_TYPES = {"lengths": LENGTH_TYPES}
Tensors = dict[str, MemoryDesc | None]


@dataclass(frozen=True, kw_only=True)
class RnnDesc(Descriptor):
    """One recurrent layer of H units, on `src` (T, N, IC). The gates are in PyTorch's order.

    D is 2 for the direction `both`, and otherwise 1. `weights` is (D, gates x H, IC),
    `weights_state` (D, gates x H, H), and each bias (D, gates x H). `state` and `cell`, which
    default to zeros, are (D, N, H), as are `dst_state` and `dst_cell`. `dst` is (T, N, D x H), and
    is zero past a sequence's length. `reset_after=False` resets a GRU's state before its product.
    """

    kind = "rnn"
    parsers = {
        "prop_kind": parse_prop_kind,
        "algorithm": parse.one_of(GATES),
        **dict.fromkeys(("src", "weights", "weights_state"), parse_tensor),
        **dict.fromkeys(("bias", "bias_state", "state", "cell"), parse_optional_tensor),
        **dict.fromkeys(("lengths", "dst_state", "dst_cell"), parse_optional_tensor),
        "direction": parse.one_of(("forward", "reverse", "both")),
        "reset_after": parse.flag,
    }

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    algorithm: str
    src: MemoryDesc
    weights: MemoryDesc
    weights_state: MemoryDesc
    bias: MemoryDesc | None = None
    bias_state: MemoryDesc | None = None
    state: MemoryDesc | None = None
    cell: MemoryDesc | None = None
    lengths: MemoryDesc | None = None
    dst_state: MemoryDesc | None = None
    dst_cell: MemoryDesc | None = None
    direction: str = "forward"
    reset_after: bool = True

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return RnnProblem(self, attr, hint)


class RnnProblem(Problem):
    """`algorithm` is C's. A step saves `saved` runs of `units` in the workspace."""

    def __init__(self, desc: RnnDesc, attr: Attr, hint: Problem | None) -> None:
        if len(desc.src.dims) != 3:
            raise invalid("src", desc.src, "its dims must be (time, batch, channels)")
        if len(desc.weights_state.dims) != 3:
            rule = "its dims must be (directions, gates x units, units)"
            raise invalid("weights_state", desc.weights_state, rule)
        self.steps, self.batch, self.channels = desc.src.dims
        self.units, self.gates = desc.weights_state.dims[2], GATES[desc.algorithm]
        self.directions = 2 if desc.direction == "both" else 1
        self.is_reversed = desc.direction != "forward"
        self.saved = self.gates + (2 if self.gates > 1 else 1)
        self.algorithm: int = getattr(lib, f"RNN_{desc.algorithm.upper()}")
        if desc.algorithm == "gru" and not desc.reset_after:
            self.algorithm = lib.RNN_GRU_RESET_BEFORE

        data, parameters, results = self._checked_tensors(desc)
        dims = (self.steps, self.batch, self.directions, self.saved * self.units)
        # One layout whatever the implementation, so that any two passes can share it.
        workspace, prop_kind = dense(dims, F32), PropKind(desc.prop_kind)
        self.is_forward = prop_kind.is_forward
        if self.is_forward:
            if prop_kind is PropKind.FORWARD_TRAINING:
                results["workspace"] = workspace
            inputs = {**data, **parameters, "lengths": desc.lengths}
            in_place = [("dst_state", "state"), ("dst_cell", "cell")]
            super().__init__(attr, inputs, results, in_place=in_place, types=_TYPES)
            return
        if isinstance(hint, RnnProblem) and (
            (hint.args.get("workspace"), hint.algorithm, hint.is_reversed)
            != (workspace, self.algorithm, self.is_reversed)
        ):
            raise InvalidArgumentsError(
                "hint has no workspace for this problem: it must be the same layer, "
                "with prop_kind forward_training"
            )
        inputs = {"weights_state": desc.weights_state, "lengths": desc.lengths}
        inputs |= {"workspace": workspace, **_gradients(results)}
        outputs: Tensors = {}
        if prop_kind is not PropKind.BACKWARD_WEIGHTS:
            inputs["weights"] = desc.weights
            outputs |= _gradients(data)
        if prop_kind is not PropKind.BACKWARD_DATA:
            inputs["src"] = desc.src
            outputs |= _gradients(parameters)
        super().__init__(attr, inputs, outputs, types=_TYPES)

    def _checked_tensors(self, desc: RnnDesc) -> tuple[Tensors, Tensors, Tensors]:
        """The data, the parameters and the results of the forward pass."""
        rows, dtype = (self.directions, self.gates * self.units), desc.src.dtype
        state = (self.directions, self.batch, self.units)
        sequence = (self.steps, self.batch, self.directions * self.units)
        data = {"src": desc.src.dims, "state": state, "cell": state}
        parameters: dict[str, Dims] = {"weights": (*rows, self.channels)}
        parameters["weights_state"] = (*rows, self.units)
        parameters |= {"bias": rows, "bias_state": rows}
        results = {"dst": sequence, "dst_state": state, "dst_cell": state}
        for name, dims in (data | parameters | results).items():
            if (tensor := getattr(desc, name)) is None:
                continue
            if name.endswith("cell") and desc.algorithm != "lstm":
                raise invalid(name, tensor, "only an LSTM has a cell")
            check_dims(name, tensor, dims)
            check_type(name, tensor, FLOAT_TYPES)
        check_lengths_desc("lengths", desc.lengths, self.batch)
        if desc.algorithm != "lstm":
            del results["dst_cell"]
        return (
            {name: getattr(desc, name) for name in data},
            {name: getattr(desc, name) for name in parameters},
            {n: output_desc(n, getattr(desc, n), dims, dtype) for n, dims in results.items()},
        )

    def add_layer(self, program: Program) -> dict[str, Any]:
        """Adds the check of the lengths, and returns C's `struct rnn_layer`."""
        sizes = (
            "algorithm",
            "is_reversed",
            "steps",
            "batch",
            "units",
            "directions",
            "gates",
            "saved",
        )
        return {name: getattr(self, name) for name in sizes} | {
            "lengths": add_lengths_check(program, "lengths", self.steps),
            "workspace": program.ref("workspace"),
        }


def _gradients(tensors: Tensors) -> Tensors:
    return {f"diff_{name}": desc for name, desc in tensors.items()}
