"""`Problem`: a descriptor and its attributes, checked, with what was left out inferred."""

from collections.abc import Collection, Mapping
from itertools import zip_longest
from math import prod
from typing import NamedTuple

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.eltwise import resolve_eltwise
from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, invalid, shown
from primdnn.engine.tensor.data_type import ELEMENT_TYPES, F32, S32, USUAL_TYPES, DataType
from primdnn.engine.tensor.layout import Dims, may_repeat
from primdnn.engine.tensor.memory import MAX_BYTES
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense, undecided

MAX_POST_OPS = 32


class QuantizationArg(NamedTuple):
    """An argument that holds the scales or the zero points of `tensor`, which vary along `axes`."""

    tensor: str
    kind: str  # "scale" or "zero_point"
    axes: Dims


class Problem:
    """The base of each primitive's problem.

    A subclass checks its descriptor, raising `InvalidArgumentsError` for a broken rule and
    `UnimplementedError` for what no implementation does, and then calls this constructor.

    `result`, the first output, is the one that attributes apply to.
    `post_ops` says whether any are allowed, and
    `quantized` names the arguments that may have scales and zero points. `in_place` pairs an output
    with an input that it may be. `args` is every argument, those of the attributes included.

    `types` gives the data types that an argument may have. One that it leaves out has
    `USUAL_TYPES`, so a new type reaches no kernel until a problem asks for it.
    """

    # Whether an output that is in place may differ from its input in dims and layout.
    reshapes = False

    def __init__(
        self,
        attr: Attr,
        inputs: Mapping[str, MemoryDesc | None],
        outputs: Mapping[str, MemoryDesc | None],
        *,
        post_ops: bool = False,
        quantized: Collection[str] = (),
        in_place: Collection[tuple[str, str]] = (),
        types: Mapping[str, Collection[DataType]] | None = None,
    ) -> None:
        self.attr = attr
        self.outputs = tuple([name for name, desc in outputs.items() if desc is not None])
        self.result = self.outputs[0]
        self.in_place = frozenset(in_place)
        self.args = {name: d for name, d in {**inputs, **outputs}.items() if d is not None}
        self.has_sum = False
        # The operands of binary post-ops.
        self.operands: list[str] = []
        # The scales and zero points, under their own names, such as "src_scale".
        self.quantization: dict[str, QuantizationArg] = {}
        # Whether there is nothing to write.
        self.is_empty = all(0 in self.args[name].dims for name in self.outputs)

        for name, desc in self.args.items():
            check_type(name, desc, types.get(name, USUAL_TYPES) if types else USUAL_TYPES)
        self._add_post_ops(post_ops)
        for name, desc in self.args.items():
            check_size(name, desc)
        for name in self.outputs:
            check_writable(name, self.args[name])
        if attr.groups:
            raise UnimplementedError(
                f"groups is {attr.groups}, but only a matmul's weights take any"
            )
        if attr.scales or attr.zero_points:
            self._add_quantization({*quantized, *self.operands})

    @property
    def has_varying_quantization(self) -> bool:
        """Whether any scale or zero point is more than one number for its whole tensor."""
        return any(arg.axes for arg in self.quantization.values())

    def _add_post_ops(self, allowed: bool) -> None:
        post_ops = self.attr.post_ops
        if post_ops and not allowed:
            raise UnimplementedError(f"post_ops is {shown(post_ops)}, but this problem takes none")
        if len(post_ops) > MAX_POST_OPS:
            raise InvalidArgumentsError(
                f"post_ops has {len(post_ops)} entries, but the limit is {MAX_POST_OPS}"
            )
        dims = self.args[self.result].dims
        for index, op in enumerate(post_ops):
            if op.kind == "sum":
                self.has_sum = True
            elif op.kind == "binary" and op.desc is not None:
                name = f"post_op_{index}"
                check_broadcast(name, op.desc.dims, self.result, dims)
                check_type(name, op.desc, ELEMENT_TYPES)
                self.args[name] = op.desc
                self.operands.append(name)
            else:
                resolve_eltwise(str(op.algorithm), op.alpha, op.beta)

    def _add_quantization(self, allowed: Collection[str]) -> None:
        tensors = dict(self.args)
        for field, suffix, dtype in (("scales", "scale", F32), ("zero_points", "zero_point", S32)):
            for name, given in getattr(self.attr, field).items():
                if name not in tensors:
                    raise InvalidArgumentsError(
                        f"{field} names {shown(name)}, but the arguments are {', '.join(tensors)}"
                    )
                dims = tensors[name].dims
                axes = tuple(sorted(parse.distinct_axes(f"{field}[{name!r}]", given, len(dims))))
                if name not in allowed:
                    raise UnimplementedError(f"this problem takes no {field} for {name}")
                self.args[f"{name}_{suffix}"] = dense((prod(dims[a] for a in axes),), dtype)
                self.quantization[f"{name}_{suffix}"] = QuantizationArg(name, suffix, axes)


def output_desc(name: str, given: MemoryDesc | None, dims: Dims, dtype: DataType) -> MemoryDesc:
    """An output as given, checked against the dims that the problem implies, or else inferred."""
    if given is None:
        return undecided(dims, dtype)
    check_dims(name, given, dims)
    return given


def check_dims(name: str, desc: MemoryDesc, dims: Dims) -> None:
    """Raises unless the tensor has exactly these dims."""
    if desc.dims != dims:
        raise InvalidArgumentsError(
            f"{name} has dims {shown(desc.dims)}, but this problem needs {shown(dims)}"
        )


def check_type(name: str, desc: MemoryDesc, allowed: Collection[DataType]) -> None:
    """Declines a tensor of any other type."""
    if desc.dtype not in allowed:
        raise UnimplementedError(
            f"{name} is {desc.dtype}, but here it must be {', '.join(allowed)}"
        )


def check_wrap(wrap: bool, attr: Attr) -> None:
    """Declines wrapping arithmetic beside attributes, whose steps do not wrap."""
    if wrap and (attr.post_ops or attr.scales or attr.zero_points):
        raise UnimplementedError("wrap is True, but then there may be no post-ops or quantization")


def of_any_type(*names: str) -> dict[str, Collection[DataType]]:
    """The `types` of a problem whose kernels take s64 and bool too."""
    return dict.fromkeys(names, ELEMENT_TYPES)


def broadcast_dims(tensors: Mapping[str, MemoryDesc]) -> Dims:
    """The dims to which these tensors broadcast together, as in NumPy. Raises if there are none."""
    dims = []
    for sizes in zip_longest(*(desc.dims[::-1] for desc in tensors.values()), fillvalue=1):
        others = {*sizes} - {1}
        if len(others) > 1:
            given = " and ".join(f"{name} has dims {shown(d.dims)}" for name, d in tensors.items())
            raise InvalidArgumentsError(f"{given}, but they must broadcast together")
        dims.append(others.pop() if others else 1)
    return tuple(dims[::-1])


def check_broadcast(name: str, dims: Dims, target: str, target_dims: Dims) -> None:
    """Raises unless `dims` broadcast to `target_dims` as in NumPy."""
    pairs = zip(reversed(dims), reversed(target_dims), strict=False)
    if len(dims) > len(target_dims) or any(size not in (1, full) for size, full in pairs):
        raise InvalidArgumentsError(
            f"{name} has dims {shown(dims)}, which do not broadcast to {target}'s "
            f"{shown(target_dims)}"
        )


def check_size(name: str, desc: MemoryDesc) -> None:
    """Raises for a tensor so large that offsets into it could overflow."""
    count = prod(desc.dims) or prod([size or 1 for size in desc.dims])
    if max(desc.nbytes, count * desc.dtype.size) > MAX_BYTES:
        raise invalid(name, desc, f"a tensor may hold and span at most {MAX_BYTES} bytes")


def check_writable(name: str, desc: MemoryDesc) -> None:
    """Raises for an output in which two elements share an address."""
    if desc.strides is not None and may_repeat(desc.dims, desc.strides):
        raise invalid(name, desc, "an output's strides must give each element its own address")
