"""The indexing primitives, and the arithmetic that PyTorch names, against PyTorch."""

import numpy as np
import pytest

from primdnn import functional as F

torch = pytest.importorskip("torch")
torch.manual_seed(0)
X, Y = torch.randn(2, 2, 5, 9, 70)
ROWS, EACH = torch.randint(9, (12,)), torch.randint(70, X.shape)
UPDATES, ANGLES, POSITIONS = (
    torch.randn(2, 5, 12, 70),
    torch.randn(20, 35),
    torch.randint(20, (2, 9)),
)
WHOLE, DIVISORS = torch.randint(-(2**62), 2**62, (99,)), torch.randint(1, 9, (99,)) * 2 - 9


def turned():
    cos, sin = (
        table[POSITIONS][:, None].repeat(1, 1, 1, 2) for table in (ANGLES.cos(), ANGLES.sin())
    )
    return X * cos + torch.cat([-X[..., 35:], X[..., :35]], -1) * sin


def padded(mode):
    return torch.nn.functional.pad(X, (3, 1, 0, 4), mode)


WIDTHS = ((0, 0), (0, 0), (0, 4), (3, 1))
CASES = {
    "select": lambda: (F.select(X > 0, X, Y), torch.where(X > 0, X, Y)),
    "gather": lambda: (F.gather(X, ROWS, 2), X.index_select(2, ROWS)),
    "gather_elements": lambda: (F.gather_elements(X, EACH, 3), X.gather(3, EACH)),
    "scatter": lambda: (
        F.scatter(X, ROWS, UPDATES, 2, accumulate=True),
        X.index_add(2, ROWS, UPDATES),
    ),
    "scatter_elements": lambda: (
        F.scatter_elements(X, EACH, Y, 3, accumulate=True),
        X.scatter_add(3, EACH, Y),
    ),
    "pad constant": lambda: (F.pad(X, WIDTHS), padded("constant")),
    "pad reflect": lambda: (F.pad(X, WIDTHS, "reflect"), padded("reflect")),
    "pad edge": lambda: (F.pad(X, WIDTHS, "edge"), padded("replicate")),
    "pad wrap": lambda: (F.pad(X, WIDTHS, "wrap"), padded("circular")),
    "cumsum": lambda: (F.cumsum(X, 2), X.cumsum(2)),
    "arg_max": lambda: (F.arg_max(X, 1), X.argmax(1)),
    "arg_min": lambda: (F.arg_min(X, -1), X.argmin(-1)),
    "top_k values": lambda: (F.top_k(X, 7)[0], X.topk(7)[0]),
    "top_k indices": lambda: (F.top_k(X, 3, 2, largest=False)[1], X.topk(3, 2, largest=False)[1]),
    "rotary": lambda: (F.rotary(X, ANGLES.cos(), ANGLES.sin(), POSITIONS), turned()),
    "div_trunc": lambda: (
        F.binary(WHOLE, DIVISORS, "div_trunc"),
        WHOLE.div(DIVISORS, rounding_mode="trunc"),
    ),
    "div_floor": lambda: (F.binary(X, Y, "div_floor"), X.div(Y, rounding_mode="floor")),
    "mod": lambda: (F.binary(WHOLE, DIVISORS, "mod"), WHOLE.remainder(DIVISORS)),
    "wrap": lambda: (F.binary(WHOLE, WHOLE, "mul", wrap=True), WHOLE * WHOLE),
    "cast": lambda: (F.cast(X * 30, "s32"), (X * 30).int()),
}


@pytest.mark.parametrize("name", CASES)
def test_matches(name):
    ours, theirs = CASES[name]()
    if theirs.is_floating_point():
        np.testing.assert_allclose(ours, theirs.numpy(), 1e-6, 2e-6, strict=True)
    else:
        np.testing.assert_array_equal(ours, theirs.numpy(), strict=True)
