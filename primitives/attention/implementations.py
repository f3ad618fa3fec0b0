"""Attention's implementations. None holds the whole matrix of scores."""

from math import lcm, prod
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.jobs.program import Program, Ref, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, odd_lines, round_up
from primdnn.engine.tensor.memory_desc import axis_order, dense
from primdnn.primitives.attention.descriptor import AttentionProblem
from primdnn.primitives.common.parts import fastest_part
from primdnn.primitives.reduction import ReductionDesc

# A backward pass with fewer key heads than this splits each one's queries among several items.
_BACKWARD_ITEMS = 8


def _book_floats(program: Program, sizes: dict[str, int]) -> dict[str, Ref]:
    return {name: program.book(name, count, F32, per_thread=True) for name, count in sizes.items()}


class _Fused(Implementation[AttentionProblem, Config]):
    """Takes every floating type as it is, and any strides but the last, which must be 1."""

    is_forward = True

    def accept(self) -> Config:
        problem, args = self.problem, self.problem.args
        direction = "forward" if self.is_forward else "backward"
        self.require(problem.is_forward == self.is_forward, f"needs a {direction} pass")
        layouts = {name: self.contiguous(name, range(len(d.dims))) for name, d in args.items()}
        if "mask" in args and (args["mask"].strides or ())[-1:] == (0,):
            layouts["mask"] = args["mask"]
        if "dst" in args:
            order = sorted(axis_order(layouts["query"]), key=lambda axis: axis == 3)
            layouts["dst"] = self.contiguous("dst", order)
        return Config(layouts)

    def padded_sizes(self) -> tuple[int, int]:
        """The size of a key and of a value, in whole vectors."""
        problem, vlen = self.problem, self.isa.vlen
        return round_up(problem.size, vlen), round_up(problem.value_size, vlen)

    def _cycles(self, rows_of_work: float, floats_per_key: int) -> float:
        batch, heads, queries, _ = self.problem.score_dims
        keys = self.problem.scores / max(queries, 1)
        return batch * heads * rows_of_work * (keys + 8) * (floats_per_key + 16) / 2


class TiledAttention(_Fused):
    """Both products run on the register tile, with one query to a lane."""

    name = "tiled"

    def cycles(self, config: Config) -> float:
        problem = self.problem
        vectors = ceil_div(problem.score_dims[2], self.isa.vlen)
        return self._cycles(vectors + 0.5, problem.size + problem.value_size)

    def _block(self, threads: int) -> int:
        """The queries in an item. More read the keys less often, and fewer feed more threads."""
        (batch, heads, queries, _), vlen = self.problem.score_dims, self.isa.vlen
        if queries <= 256 and batch * heads >= 4 * threads and batch * heads % threads == 0:
            return round_up(queries, self.isa.tile_cols)
        most = min(256, max(64, batch * heads * queries // 64))
        most = min(most, ceil_div(batch * heads * queries, threads))
        block = round_up(ceil_div(queries, ceil_div(queries, most)), self.isa.tile_cols)

        def turns(rows: int) -> int:
            return ceil_div(batch * heads * ceil_div(queries, rows), threads)

        if turns(block) > 2 or threads == 1:
            return block
        # Reading the keys costs an item about as much as one more vector of queries.
        return min(range(block, 0, -vlen), key=lambda rows: turns(rows) * (rows + vlen))

    def plan(self, config: Config, program: Program) -> None:
        problem, panel = self.problem, self.isa.tile_cols
        batch, heads, queries, _ = problem.score_dims
        size, value_size = self.padded_sizes()
        block = self._block(program.threads)
        stride = odd_lines(size + value_size)
        sizes = {
            "queries": block * size,
            "results": block * value_size,
            "statistics": 2 * round_up(block, panel),
            "scores": lib.ATTENTION_KEYS * panel,
            "pairs": lib.ATTENTION_KEYS * stride,
        }
        params = {"attention": problem.add_attention(program, value_size), "block": block}
        program.add_job(
            "attention_tiled",
            {**params, **_book_floats(program, sizes), "pair_stride": stride},
            items=batch * heads * ceil_div(queries, block),
            cycles=self.cycles(config),
        )


class RowAttention(_Fused):
    """One query at a time, with vectors along its size: for when there are few."""

    name = "rows"

    def cycles(self, config: Config) -> float:
        rows = self.problem.score_dims[2] * 2 / self.isa.vlen
        return self._cycles(rows, sum(self.padded_sizes()))

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        batch, heads, queries, _ = problem.score_dims
        rows, key_heads = heads // problem.key_heads * queries, batch * problem.key_heads
        # The rows of one key head share its reads, so they part only to give each thread a share.
        parts = (
            lcm(key_heads, program.threads) // key_heads if key_heads < 4 * program.threads else 1
        )
        block = ceil_div(rows, max(parts, ceil_div(rows, lib.ATTENTION_ROWS)))
        size, value_size = self.padded_sizes()
        params = {"attention": problem.add_attention(program, value_size), "block": block}
        params |= _book_floats(program, {"queries": block * size, "results": block * value_size})
        items = key_heads * ceil_div(rows, block)
        program.add_job("attention_rows", params, items=items, cycles=self.cycles(config))


class DecodingAttention(_Fused):
    """One query in each head. The heads that share a key head share its loads too."""

    name = "decoding"

    def accept(self) -> Config:
        self.require(self.problem.score_dims[2] == 1, "needs one query in each head")
        self.require("mask" not in self.problem.args, "takes no mask")
        return super().accept()

    def cycles(self, config: Config) -> float:
        batch, heads, _, _ = self.problem.score_dims
        group = heads // (self.problem.key_heads or 1) or 1
        rows = (1 + ceil_div(group, 3) / group) / self.isa.vlen
        return self._cycles(rows, sum(self.padded_sizes())) + 200 * batch * heads + 1000

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        batch, heads, _, _ = problem.score_dims
        size, value_size = self.padded_sizes()
        # Each part ends in its softmax's state, and shares no cache line with the next.
        stride, parts = round_up(value_size + 2, 16), batch * heads * lib.ATTENTION_PARTS
        params = {"attention": problem.add_attention(program, value_size), "part_stride": stride}
        params["parts"] = program.book("parts", parts * stride, F32)
        params |= _book_floats(program, {"queries": heads // problem.key_heads * size})
        items = batch * problem.key_heads * lib.ATTENTION_PARTS
        program.add_job("attention_parts", params, items=items, cycles=self.cycles(config))
        program.add_job("attention_join_parts", params, items=batch * heads, cycles=parts * 30)


class TiledAttentionBackward(_Fused):
    """Five products on the register tile, for a block of queries at a time."""

    name = "tiled"
    is_forward = False

    def cycles(self, config: Config) -> float:
        return 2.5 * self._cycles(
            self.problem.score_dims[2] / self.isa.vlen, sum(self.padded_sizes())
        )

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        batch, heads, queries, _ = problem.score_dims
        block = round_up(ceil_div(queries, ceil_div(queries, 96) or 1) or 1, self.isa.tile_rows)
        blocks, key_heads = (
            heads // problem.key_heads * ceil_div(queries, block),
            batch * problem.key_heads,
        )
        # It orders the sums, so it depends on the problem alone.
        splits = max(1, min(blocks // 2, _BACKWARD_ITEMS // key_heads, _BACKWARD_ITEMS))
        if key_heads < _BACKWARD_ITEMS and key_heads * splits % 2 and blocks > splits:
            splits += 1
        params: dict[str, Any] = {
            "attention": problem.add_attention(program, problem.size),
            "diff_query": program.tensors["diff_query"].struct(),
            "block": block,
            "splits": splits,
            **_book_floats(program, self._scratch(block)),
        }
        shares = {name: program.tensors[name] for name in ("diff_key", "diff_value")}
        if splits > 1:
            for name, tensor in shares.items():
                shares[name] = program.book_dense(name, (splits * batch, *tensor.dims[1:]), F32)
        params |= {name: tensor.struct() for name, tensor in shares.items()}
        items = key_heads * splits
        program.add_job("attention_backward", params, items=items, cycles=self.cycles(config))
        for name, share in shares.items() if splits > 1 else ():
            total = program.tensors[name]
            src = Tensor(share.at, dense((splits, *total.dims), F32))
            dst = Tensor(total.at, total.desc.reshape((1, *total.dims)))
            desc = ReductionDesc(algorithm="sum", src=src.desc, dst=dst.desc, axes=0)
            program.include(fastest_part(self.isa, desc), {"src": src, "dst": dst})

    def _scratch(self, block: int) -> dict[str, int]:
        """The floats that a thread needs."""
        vlen, (size, value_size) = self.isa.vlen, self.padded_sizes()
        keys = round_up(self.problem.score_dims[3], vlen)
        reach = min(keys, (self.problem.window or keys) + block + self.isa.tile_cols)
        rows = block * ceil_div(reach, lib.ATTENTION_BACKWARD_KEYS)
        return {
            **dict.fromkeys(("key_columns", "key_panels", "key_sums"), keys * size),
            **dict.fromkeys(("value_columns", "value_sums"), keys * value_size),
            **dict.fromkeys(("queries", "query_panels", "query_sums"), block * size),
            **dict.fromkeys(("gradients", "gradient_panels"), block * value_size),
            **dict.fromkeys(("weights", "slopes"), rows * lib.ATTENTION_BACKWARD_PITCH),
            "poison": keys,
            "largest": rows * vlen,
            "statistics": 3 * block * vlen,
        }


class ReferenceAttention(Reference[AttentionProblem]):
    """One query at a time, in double precision."""

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        batch, heads, queries, keys = problem.score_dims
        per_key = problem.size + problem.value_size
        cycles = prod(problem.score_dims) * per_key * 10
        if problem.is_forward:
            params = problem.add_attention(program, keys + problem.value_size)
            items = batch * heads * queries
            program.add_job("reference_attention", params, items=items, cycles=cycles)
            return
        params = {name: program.tensors[name].struct() for name in problem.outputs}
        params["attention"] = problem.add_attention(program, keys * (per_key + 2) + problem.size)
        items = batch * problem.key_heads
        program.add_job("reference_attention_backward", params, items=items, cycles=cycles)
