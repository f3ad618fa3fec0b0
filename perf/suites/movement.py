"""Primitives that mostly move data: pooling and reorder."""

from .suite import Suite, problems

_POOLING_SHAPES = """
ic64ih112kh3sh2ph1 ic128ih112kh2sh2 ic256ih35kh3ph1 ic2048ih7kh7 ic96ih55kh3sh2
ic32id16ih32iw32kd2kh2kw2sd2sh2sw2
"""
_POOLING = [
    problem
    for dtype, tag, layout in (
        ("f32", "axb", "nhwc"),
        ("u8", "axb", "nhwc"),
        ("f32", "abx", "nchw"),
    )
    for algorithm in ("max", "avg_np")
    for problem in problems(
        "pool",
        f"--mb=4 --dir=FWD_I --alg={algorithm} --dt={dtype} --stag={tag} --dtag={tag}"
        + _POOLING_SHAPES,
        name=f"{algorithm[:3]} {dtype} {layout}",
    )
]

_PERMUTATIONS = (
    ("8x64x56x56", "abcd", "acdb"),
    ("8x64x56x56", "acdb", "abcd"),
    ("8x3x224x224", "acdb", "abcd"),
    ("2048x2048", "ab", "ba"),
    ("1000x999", "ab", "ba"),
    ("8x128x12x64", "abcd", "acbd"),
    ("4x32x16x28x28", "abcde", "acdeb"),
    ("6x10x12x14x16x18", "abcdef", "fdbeca"),
)
_REORDERS = [
    problem
    for types in ("f32:f32", "u8:u8", "f32:s8")
    for dims, src, dst in _PERMUTATIONS
    for problem in problems(
        "reorder", f"--dt={types} --stag={src} --dtag={dst} {dims}", name=f"{types} {src}:{dst}"
    )
]

SUITES = {
    "pooling": Suite("Pooling", _POOLING, 1.5, 0.8),
    "reorder": Suite("Reorder", _REORDERS, 1.5, 0.8),
}
