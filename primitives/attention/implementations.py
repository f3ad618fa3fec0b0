"""Attention's implementations. None holds more than one block of scores."""

from math import prod
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.jobs.epilogue import broadcast
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.engine.tensor.memory_desc import axis_order
from primdnn.primitives.attention.descriptor import AttentionProblem


def _params(problem: AttentionProblem, program: Program) -> dict[str, Any]:
    tensors = dict(program.tensors)
    if "mask" in tensors:
        tensors["mask"] = broadcast(tensors["mask"], problem.score_dims)
    structs = {name: tensor.struct() for name, tensor in tensors.items()}
    return {"scale": problem.scale, "causal": problem.causal, **structs}


class _Fused(Implementation[AttentionProblem, Config]):
    """Takes any strides but the last, which must be 1."""

    def accept(self) -> Config:
        args = self.problem.args
        layouts = {n: self.contiguous(n, range(len(d.dims)), F32) for n, d in args.items()}
        order = sorted(axis_order(layouts["query"]), key=lambda axis: axis == 3)
        return Config(layouts | {"dst": self.contiguous("dst", order, F32)})

    def _cycles(self, rows_of_work: float) -> float:
        problem = self.problem
        batch, heads, _, keys = problem.score_dims
        per_key = (problem.size + problem.value_size + 16) / 2
        return batch * heads * rows_of_work * (keys + 8) * per_key


class TiledAttention(_Fused):
    """Both products run on the register tile, with one query to a lane."""

    name = "tiled"

    def cycles(self, config: Config) -> float:
        return self._cycles(ceil_div(self.problem.score_dims[2], self.isa.vlen) + 0.5)

    def plan(self, config: Config, program: Program) -> None:
        problem, panel = self.problem, self.isa.tile_cols
        batch, heads, queries, _ = problem.score_dims
        # Taller blocks read the keys less often, and lower ones feed more threads.
        most = min(256, max(64, batch * heads * queries // 64))
        block = round_up(ceil_div(queries, ceil_div(queries, most)), panel)
        # An odd number of cache lines to a row spreads a column over every set of the cache.
        stride = (ceil_div(problem.size + problem.value_size, 16) | 1) * 16
        sizes = {
            "queries": block * round_up(problem.size, self.isa.vlen),
            "results": block * round_up(problem.value_size, self.isa.vlen),
            "statistics": 2 * block,
            "scores": lib.ATTENTION_KEYS * panel,
            "pairs": lib.ATTENTION_KEYS * stride,
        }
        scratch = {name: program.book(name, n, F32, per_thread=True) for name, n in sizes.items()}
        program.add_job(
            "attention_tiled",
            _params(problem, program) | scratch | {"block": block, "pair_stride": stride},
            items=batch * heads * ceil_div(queries, block),
            cycles=self.cycles(config),
        )


class RowAttention(_Fused):
    """One query at a time, with vectors along its size: for decoding, where there are few."""

    name = "rows"

    def cycles(self, config: Config) -> float:
        return self._cycles(self.problem.score_dims[2] * 2 / self.isa.vlen)

    def plan(self, config: Config, program: Program) -> None:
        items = prod(self.problem.score_dims[:3])
        params = _params(self.problem, program)
        program.add_job("attention_row", params, items=items, cycles=self.cycles(config))


class ReferenceAttention(Reference[AttentionProblem]):
    """One query at a time, in double precision."""

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        scores = program.book("scores", 8 * problem.score_dims[3], per_thread=True)
        program.add_job(
            "reference_attention",
            _params(problem, program) | {"scores": scores},
            items=prod(problem.score_dims[:3]),
            cycles=prod(problem.score_dims) * (problem.size + problem.value_size) * 10,
        )
