"""Reading at indices. One out of range is a fault, after which PyTorch raises its own error."""

from collections.abc import Sequence

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import S64, WIDE_INTEGERS
from primdnn.graph import ops
from primdnn.graph.frontends.torch.registry import Call, aten, operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Size


def _unwrapped(indices: Value, length: Size) -> Value:
    """The primitives count a negative index from the end, where these operators refuse it."""
    indices = ops.cast(indices, S64)
    return ops.select(ops.binary(indices, 0, "lt"), length, indices)


@operator(aten.embedding.default)
def embedding(call: Call, table: Value, indices: Value, *gradient_options: object) -> Value:
    return ops.gather(table, _unwrapped(indices, table.dims[0]))


@operator(aten.embedding_dense_backward.default)
def embedding_backward(
    call: Call, grad: Value, indices: Value, rows: Size, padding: Size, by_frequency: bool
) -> Value:
    require(not by_frequency, "it scales by frequency")
    indices, grad = ops.reshape(indices, [-1]), ops.reshape(grad, [-1, grad.dims[-1]])
    if padding != -1:
        is_padding = ops.unsqueeze(ops.binary(indices, padding, "eq"), [1])
        grad = ops.select(is_padding, call.filled(0), grad)
    return ops.scatter(call.filled(0, (rows, grad.dims[1])), indices, grad, accumulate=True)


@operator(aten.index_select.default)
def index_select(call: Call, x: Value, dim: int, indices: Value) -> Value:
    indices = ops.reshape(indices, [-1])
    return ops.gather(x, _unwrapped(indices, x.dims[ops.axis_of(x, dim)]), dim)


@operator(aten.gather.default)
def gather(call: Call, x: Value, dim: int, indices: Value, *, sparse_grad: bool = False) -> Value:
    return ops.gather_elements(x, _unwrapped(indices, x.dims[ops.axis_of(x, dim)]), dim)


@operator(aten.index.Tensor, aten._unsafe_index.Tensor)  # noqa: SLF001
def index(call: Call, x: Value, by_axis: Sequence[Value | None]) -> Value:
    given = {axis: indices for axis, indices in enumerate(by_axis) if indices is not None}
    first, end = min(given), max(given) + 1
    require(all(v.dtype in WIDE_INTEGERS for v in given.values()), "it indexes by a mask")
    require(end - first == len(given), "its indexed axes are not neighbours")
    if len(given) == 1:
        return ops.gather(x, given[first], first)
    flat = call.filled(0, (), S64)
    for axis, indices in given.items():
        # Reading a range at the indices checks them, and wraps the negative ones.
        checked = ops.gather(ops.arange(call.graph, x.dims[axis]), indices)
        flat = ops.add(ops.mul(flat, x.dims[axis]), checked)
    return ops.gather(ops.reshape(x, (*x.dims[:first], -1, *x.dims[end:])), flat, first)
