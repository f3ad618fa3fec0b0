"""Reads columns of quantized weights, so that an embedding and an output layer share one copy."""

from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import NO_ATTR, Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_optional_tensor, parse_tensor
from primdnn.engine.describe.problem import Problem, of_any_type, output_desc
from primdnn.engine.dispatch.adapter import Candidate
from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.errors import UnimplementedError, invalid
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import CODE_TYPES, F32, S64
from primdnn.engine.tensor.memory_desc import MAX_DIMS, MemoryDesc
from primdnn.primitives.common.matrix.groups import GROUPED, add_real_weights, grouped_values
from primdnn.primitives.common.matrix.narrow_format import MATRIX, Narrow, by_panel, narrow_layout
from primdnn.primitives.indexing.gather import GatherDesc, GatherProblem, ReferenceGather
from primdnn.primitives.indexing.indices import add_index_check, check_index_type


@dataclass(frozen=True, kw_only=True)
class GatherWeightsDesc(Descriptor):
    """`np.take` of the real values of (K, N) codes, along axis 1. `dst` is (K, indices...).

    The weights, their scales and their zero points by group are as in `MatmulDesc`, and so is the
    packed layout that `any` resolves to.
    """

    kind = "gather_weights"
    parsers = {
        "weights": parse_tensor,
        "indices": parse_tensor,
        "axis": parse.integer,
        "weights_scale": parse_optional_tensor,
        "weights_zero_point": parse_optional_tensor,
    }

    weights: MemoryDesc
    indices: MemoryDesc
    axis: int = 1
    weights_scale: MemoryDesc | None = None
    weights_zero_point: MemoryDesc | None = None

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return GatherWeightsProblem(self, attr)


class GatherWeightsProblem(Problem):
    """`group` consecutive k share a scale."""

    def __init__(self, desc: GatherWeightsDesc, attr: Attr) -> None:
        weights, indices = desc.weights, desc.indices
        if len(weights.dims) != 2:
            raise invalid("weights", weights, "it must be a (K, N) matrix")
        if parse.axis_of("axis", desc.axis, 2) != 1:
            raise UnimplementedError(
                f"axis is {desc.axis}, but quantized weights give only columns, which is axis 1"
            )
        check_index_type("indices", indices)
        if len(indices.dims) >= MAX_DIMS:
            raise invalid("indices", indices, f"dst may have at most {MAX_DIMS} dims")
        attr, self.group, values = grouped_values(
            attr, F32, weights, desc.weights_scale, desc.weights_zero_point
        )
        dst = output_desc("dst", desc.dst, (weights.dims[0], *indices.dims), F32)
        inputs = {"weights": weights, "indices": indices, **values}
        types = {"weights": CODE_TYPES, **of_any_type("indices")}
        super().__init__(attr, inputs, {"dst": dst}, types=types)


class NarrowColumns(Implementation[GatherWeightsProblem, Config]):
    """Reads the packed panels of a matmul, and writes each column as one run."""

    name = "narrow"

    def accept(self) -> Config:
        args = self.problem.args
        layouts = {name: by_panel(args[name]) for name in GROUPED if name in args}
        layouts["weights"], _ = narrow_layout(args["weights"], MATRIX, self.problem.group)
        layouts["dst"] = self.dense("dst", (*range(1, len(args["dst"].dims)), 0), F32)
        return Config(layouts | {"indices": self.dense("indices", dtype=S64)})

    def plan(self, config: Config, program: Program) -> None:
        weights, indices = program.tensors["weights"], program.tensors["indices"]
        depth, cols = weights.dims
        add_index_check(program, "indices", cols, "axis 1 of weights", self.is_reference)
        narrow = Narrow.of(weights.dtype, depth, cols, self.problem.group)
        params = {name: program.ref(name) for name in ("weights", "indices", "dst")}
        program.add_job(
            "narrow_columns",
            {"narrow": narrow.struct(*map(program.tensors.get, GROUPED)), **params},
            items=indices.desc.size,
            cycles=5 * depth * indices.desc.size,
        )


class ReferenceGatherWeights(Reference[GatherWeightsProblem]):
    """Makes all the weights f32, and then gathers."""

    def plan(self, config: Config, program: Program) -> None:
        tensors = {name: program.tensors[name] for name in ("indices", "dst")}
        tensors["src"] = add_real_weights(program, self.problem, self.problem.group)
        desc = GatherDesc(src=tensors["src"].desc, indices=tensors["indices"].desc, axis=1)
        gather = ReferenceGather(GatherProblem(desc, NO_ATTR, picks_slices=True), self.isa)
        program.include(Candidate.of(gather), tensors)
