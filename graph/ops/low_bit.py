"""Weights that stay 4-bit or 8-bit codes, with a scale for each group along the sum."""

from typing import NamedTuple

from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.tensor.data_type import F32, DataType
from primdnn.engine.tensor.memory import Memory
from primdnn.graph import sizes
from primdnn.graph.ir import Graph, Node, Value
from primdnn.graph.ops.base import emit_node
from primdnn.graph.ops.elementwise import require_float
from primdnn.primitives.indexing import GatherWeightsDesc
from primdnn.primitives.matmul import MatmulDesc


class GroupedWeights(NamedTuple):
    """(K, N) codes, with (groups, N) scales and zero points. `group` consecutive K share one."""

    codes: Value
    scales: Value
    zero_points: Value | None
    group: int

    @classmethod
    def at(cls, node: Node) -> "GroupedWeights":
        """Those that a node reads."""
        inputs = node.inputs
        zero_points, group = inputs.get("weights_zero_point"), node.attrs["weights_group"]
        return cls(inputs["weights"], inputs["weights_scale"], zero_points, group)

    def attach(self, node: Node) -> Node:
        """Gives them to a node that has not been added to the graph yet."""
        node.inputs["weights"], node.attrs["weights_group"] = self.codes, self.group
        for name, value in (("scale", self.scales), ("zero_point", self.zero_points)):
            if value is not None:
                node.inputs[f"weights_{name}"], node.axes[f"weights_{name}"] = value, (0, 1)
        return node


def packed(graph: Graph, memory: Memory) -> Value:
    """A constant in a layout that no array can view. Kernels read it where it is."""
    node = Node("packed", {}, {"memory": Memory(memory.desc, buffer=memory.raw())})
    return graph.add(node, {"dst": (memory.desc.dtype, memory.desc.dims)}).result


def grouped_matmul(
    x: Value, w: GroupedWeights, bias: Value | None = None, *, quantize_src: bool = False
) -> Value:
    """`x` times the real values of the weights, plus a bias."""
    require_float(x)
    depth, columns = w.codes.dims
    if not x.rank or sizes.equal(x.dims[-1], depth) == 0:
        raise InvalidArgumentsError(f"weights with dims {w.codes.dims} do not suit {x.dims}")
    node = Node(MatmulDesc, {"src": x, "bias": bias}, {"quantize_src": quantize_src})
    return emit_node(w.attach(node), x.dtype, (*x.dims[:-1], columns))


def grouped_columns(w: GroupedWeights, indices: Value, dtype: DataType = F32) -> Value:
    """The real values of some columns, as (K, indices...)."""
    node = w.attach(Node(GatherWeightsDesc, {"indices": indices}, {"axis": 1}))
    return emit_node(node, dtype, (w.codes.dims[0], *indices.dims))
