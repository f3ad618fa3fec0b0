"""Symbolic sizes come to what plain integers would."""

import operator
import random

import pytest

import primdnn as dnn
from primdnn.graph import sizes

PAIRS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (sizes.floor_div, lambda a, b: a // b if b else 0),
    (sizes.minimum, min),
    (sizes.maximum, max),
    (sizes.less, operator.lt),
    (sizes.equal, operator.eq),
]


@pytest.mark.parametrize("seed", range(40))
def test_random_expressions(seed):
    rng = random.Random(seed)
    symbols = [sizes.symbol(), sizes.symbol(), sizes.symbol(natural=False)]
    numbers = [rng.randrange(9), rng.randrange(9), rng.randrange(-9, 9)]
    bindings = sizes.Bindings({s.atom: n for s, n in zip(symbols, numbers, strict=True)})
    pool = [*zip(symbols, numbers, strict=True), *((n, n) for n in (-2, 0, 1, 2, 3))]
    for _ in range(60):
        symbolic, plain = rng.choice(PAIRS)
        (a, x), (b, y) = rng.choice(pool), rng.choice(pool)
        size, number = symbolic(a, b), plain(x, y)
        assert bindings.evaluate(size) == number
        assert number >= 0 or not sizes.is_natural(size)
        pool += [(size, number)] * (abs(number) < 1000)


def test_equal_sizes_have_one_form():
    batch, length = sizes.symbol(), sizes.symbol()
    assert sizes.exact_div(batch * length * 384, batch * 32 * length) == 12
    assert (length + 2 - 3) // 1 + 1 == length
    assert (2 * length + 5) // 2 == length + 2
    assert sizes.minimum(length, 2**63 - 1) == length
    both = sizes.broadcast(batch, length)
    assert sizes.broadcast(both, batch) == sizes.broadcast(length, batch) == both


def test_sizes_that_do_not_broadcast_are_found_when_they_arrive():
    a, b = sizes.symbol(), sizes.symbol()
    both = sizes.broadcast(a, b)
    assert sizes.Bindings({a.atom: 1, b.atom: 0}).evaluate(both) == 0
    with pytest.raises(dnn.InvalidArgumentsError, match="sizes 2 and 3"):
        sizes.Bindings({a.atom: 2, b.atom: 3}).evaluate(both)


def test_a_deep_size_needs_no_recursion():
    size = first = sizes.symbol()
    for _ in range(5000):
        size = sizes.maximum(size - 1, 0)
    assert sizes.symbols_in([size]) == [first.atom]
    assert sizes.Bindings({first.atom: 5007}).evaluate(size) == 7
