"""Einsum, as sums, transposes and matrix products."""

from collections import Counter
from collections.abc import Sequence

from primdnn.engine.errors import invalid
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import element_count

# A tensor, with a label for each axis. The axes of an ellipsis are numbered from its end.
Labelled = tuple[Value, list[str | int]]


def _labels(term: str, covered: int) -> list[str | int]:
    before, dots, after = term.partition("...")
    return [*before, *range(-covered if dots else 0, 0), *after]


def _summed(operand: Labelled, needed: Sequence[str | int]) -> Labelled:
    value, labels = operand
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    if axes:
        value = ops.squeeze(ops.reduction(value, "sum", axes), axes)
    return value, [label for label in labels if label in needed]


def _arranged(operand: Labelled, *groups: Sequence[str | int]) -> Value:
    value, labels = operand
    return ops.transpose(value, [labels.index(label) for group in groups for label in group])


def _diagonal(operand: Labelled) -> Labelled:
    """The elements whose indices agree on all the axes that share a label."""
    value, labels = operand
    for label in [label for label, count in Counter(labels).items() for _ in range(count - 1)]:
        pair = [axis for axis, each in enumerate(labels) if each == label][:2]
        others = [axis for axis in range(value.rank) if axis not in pair]
        square = ops.transpose(value, others + pair)
        size = square.dims[-1]
        flat = ops.reshape(square, (*square.dims[:-2], size * size))
        value = ops.narrow(flat, -1, 0, size, size + 1)
        labels = [*(labels[axis] for axis in others), label]
    return value, labels


def _contracted(first: Labelled, second: Labelled, needed: Sequence[str | int]) -> Labelled:
    first, second = _summed(first, [*needed, *second[1]]), _summed(second, [*needed, *first[1]])
    shared = [label for label in first[1] if label in second[1]]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows, cols = ([each for each in labels if each not in shared] for _, labels in (first, second))
    a, b, rank = (
        _arranged(first, batch, rows, inner),
        _arranged(second, batch, inner, cols),
        len(batch),
    )
    row_dims, col_dims = a.dims[rank : rank + len(rows)], b.dims[rank + len(inner) :]
    depth = sizes.broadcast_shapes(a.dims[rank + len(rows) :], b.dims[rank : rank + len(inner)])
    a = ops.broadcast_to(a, (*a.dims[:rank], *row_dims, *depth))
    b = ops.broadcast_to(b, (*b.dims[:rank], *depth, *col_dims))
    product = ops.matmul(
        ops.reshape(a, (*a.dims[:rank], element_count(row_dims), element_count(depth))),
        ops.reshape(b, (*b.dims[:rank], element_count(depth), element_count(col_dims))),
    )
    return ops.reshape(product, (*product.dims[:rank], *row_dims, *col_dims)), batch + rows + cols


@operator("Einsum")
def einsum(*tensors: Value, equation: str) -> Value:
    ops.require_float(*tensors)
    left, arrow, right = equation.replace(" ", "").partition("->")
    operands: list[Labelled] = []
    counts: Counter[str | int] = Counter()
    for term, value in zip(left.split(","), tensors, strict=True):
        labels = _labels(term, value.rank - len(term.replace("...", "")))
        if len(labels) != value.rank:
            raise invalid("equation", equation, f"{term!r} does not suit dims {value.dims}")
        counts.update(labels)
        operands.append(_diagonal((value, labels)))
    letters = {label: count for label, count in counts.items() if isinstance(label, str)}
    if not arrow:
        right = "..." + "".join(sorted(label for label, count in letters.items() if count == 1))
    result = _labels(right, len(counts) - len(letters))
    product, *rest = operands
    for index, operand in enumerate(rest):
        later = [label for _, labels in rest[index + 1 :] for label in labels]
        product = _contracted(product, operand, result + later)
    return _arranged(_summed(product, result), result)
