"""Random sizes, layouts and attributes, from which `problems.py` builds descriptors."""

import primdnn as dnn

FLOATS = ("f32", "f32", "f32", "bf16", "f16")
TYPES = (*FLOATS, "s8", "u8", "s32")
ALL_TYPES = (*TYPES, "s64", "bool")
# Around each vector width and tile edge.
EDGES = (1, 1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 24, 31, 32, 33, 49, 63, 64, 65)
LONG = (97, 127, 128, 129, 255, 257, 513, 1025, 2049, 4099)
EXTREMES = (0, 0, 1, 2**15, 2**16 + 1, 2**20, 2**24, 2**30, 2**31 - 1, 2**31, 2**32 + 1, 2**40)
ABSURD = (-1, -(2**31), -(2**63), 2**46, 2**63 - 1, 2**63, 2**64, 10**30, 10**5000)
# Each with its parameters, and the most that it stretches an error.
ACTIVATIONS = {
    ("relu",): 1,
    ("relu", 0.25): 1,
    ("clip", -3, 6): 1,
    ("linear", -0.5, 2): 0.5,
    ("abs",): 1,
    ("tanh",): 1,
    ("logistic",): 0.25,
    ("gelu_erf",): 1.2,
    ("swish",): 1.2,
    ("hardswish",): 1.5,
}


class Draws:
    """`wildness` is the chance that a number is an extreme one; at 0 every problem is valid."""

    def __init__(self, random, wildness=0):
        self.random, self.wildness = random, wildness
        # A few problems are large enough to be blocked for the caches.
        self._room = 6 if self.chance(0.04) else 1

    def chance(self, share):
        return self.random.random() >= 1 - share

    def pick(self, *choices):
        return self.random.choice(choices)

    def number(self, *usual):
        """A stride, a padding or the like."""
        if self.wildness and self.chance(self.wildness):
            return self.pick(*EXTREMES, *EXTREMES, *ABSURD)
        return self.pick(*usual)

    def dims(self, rank, budget=3000, empty=True):
        """Sizes whose product keeps to the budget."""
        sizes, budget = [], budget * self._room
        for _ in range(rank):
            choices = (
                LONG
                if self.chance(0.15 if self._room == 1 else 0.6) and budget > LONG[0]
                else EDGES
            )
            size = self.pick(*[n for n in choices if n <= budget])
            budget //= size
            sizes.append(0 if empty and self.chance(0.01) else abs(self.number(size)))
        self.random.shuffle(sizes)
        return tuple(sizes)

    def order(self, rank):
        return self.random.sample(range(rank), rank)

    def broadcastable(self, dims):
        kept = dims[self.pick(0, 0, self.random.randint(0, len(dims))) :]
        return tuple(self.pick(n, n, 1) for n in kept)

    def tensor(self, dims, dtype, repeats=False):
        """A descriptor in some layout. `repeats` allows strides of 0."""
        rank = len(dims)
        kind = self.pick("dense", "dense", "any", "any", "last", "last", "mixed", "gaps", "blocks")
        if kind in ("dense", "any") or not rank:
            return dnn.MemoryDesc(dims, dtype, "any" if kind == "any" else None)
        order = [0, *range(2, rank), 1] if rank > 2 else [*range(rank)][::-1]
        if kind != "last":
            order = self.pick(order, range(rank), self.order(rank))
        tag = "".join("abcdefghijkl"[axis] for axis in order)
        if kind == "blocks":
            blocks = [
                self.pick(*tag) for _ in range(self.pick(1, 1, 2, 3 + 3 * bool(self.wildness)))
            ]
            sizes = (2, 3, 4) if len(blocks) > 1 else (4, 8, 16)
            tag = "".join(c.upper() if c in blocks else c for c in tag)
            tag += "".join(f"{min(abs(self.number(*sizes)), 999999) or 1}{c}" for c in blocks)
        if kind != "gaps":
            return dnn.MemoryDesc(dims, dtype, tag)
        strides, step = [0] * rank, self.pick(1, 1, 1, 2)
        for axis in reversed(order):
            strides[axis] = self.number(step, step, -step)
            if repeats and self.chance(0.15):
                strides[axis] = 0
            if dims[axis] == 1:
                strides[axis] = self.pick(step, 0, 1, -7, 2**40)
            step = step * dims[axis] + self.pick(0, 0, 1, 5) or 1
        return dnn.MemoryDesc(dims, dtype, strides=strides)

    def result(self, dims, *types):
        """`dst`, or None to have it inferred."""
        if self.chance(0.25) or min(dims, default=0) < 0:
            return None
        return self.tensor(dims, self.pick(*types))

    def attr(self, dims=None, scales=(), zero_points=()):
        """Post-ops on a result of `dims`. The others pair an argument with the axes it may have."""
        post_ops = []
        for _ in range(self.pick(0, 0, 0, 1, 1, 2, 4) if dims is not None else 0):
            kind = self.pick("eltwise", "eltwise", "sum", "binary")
            if kind == "eltwise":
                post_ops.append(dnn.PostOp.eltwise(*self.pick(("relu",), *ACTIVATIONS)))
            elif kind == "sum":
                post_ops.append(dnn.PostOp.sum(self.pick(1, 1, -0.5), self.pick(0, 0, 3)))
            else:
                shape = self.broadcastable([max(n, 0) for n in dims])
                operand = self.tensor(shape, self.pick(*FLOATS, "s8", "s64", "bool"), repeats=True)
                algorithm = self.pick("add", "add", "sub", "mul", "max", "min")
                post_ops.append(dnn.PostOp.binary(algorithm, operand))
        share = self.pick(0, 0.6)
        scales, zero_points = (
            {
                name: [axis for axis in axes if self.chance(0.4)]
                for name, axes in dict(given).items()
                if self.chance(share)
            }
            for given in (scales, zero_points)
        )
        return dnn.Attr(post_ops=post_ops, scales=scales, zero_points=zero_points)
