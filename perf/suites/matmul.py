"""Matrix products, with the weights packed beforehand."""

from .suite import Suite, problems

_SHAPES = """
128x768:768x768 128x768:768x3072 128x3072:3072x768 384x1024:1024x1024 1x4096:4096x4096
8x2048:2048x2048 1024x1024:1024x1024 197x384:384x1536 50x333:333x77
"""
_FUSED = "--bia-dt=f32 --attr-post-ops=relu "

SUITES = {
    "matmul": Suite("Matmul", problems("matmul", _FUSED + _SHAPES), 1.0, 0.7),
    "matmul-int8": Suite("Matmul, int8", problems("matmul", "--dt=u8:s8:s32" + _SHAPES), 0.9, 0.7),
    "gemm": Suite(
        "GEMM, nothing packed beforehand",
        problems("matmul", "--stag=ab --wtag=ab --dtag=ab 1024x1024:1024x1024"),
        0.9,
    ),
}
