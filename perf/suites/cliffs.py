"""Single calls on plain arrays, over types, layouts and lopsided shapes, beside PyTorch and NumPy.

`--only` picks rows by their text: `make compare ARGS="cliffs --quick --only max_pool,bf16"`.
"""

from ..calls import call
from . import elementwise_cliffs
from .frameworks import roi
from .suite import Suite

_DATA, _WEIGHTS = "backward_data", "backward_weights"

_CONVOLUTIONS = [
    call("conv", "1x256x1000x1", "256x1x31x1", padding=(15, 0), groups=256),
    call("conv", "1x256x1000x1::acdb", "256x1x31x1", padding=(15, 0), groups=256),
    call("conv", "1x256x1000", "256x1x31", padding=15, groups=256),
    call("conv", "1x3x512x512", "3x1x5x5", padding=2, groups=3),
    call("conv", "1x3x512x512::acdb", "3x1x5x5", padding=2, groups=3),
    call("conv", "1x3x512x512:bf16", "3x1x5x5:bf16", padding=2, groups=3),
    call("conv", "1x3x512x512", "3x1x3x3", strides=2, padding=1, groups=3),
    call("conv", "1x3x256x256", "6x1x3x3", padding=1, groups=3),
    call("conv", "1x96x56x56", "96x1x7x7", padding=3, groups=96),
    call("conv", "1x64x56x56::acdb", "64x1x31x31", padding=15, groups=64),
    call("conv", "1x240x28x28::acdb", "240x1x5x5", padding=2, groups=240),
    call("conv", "1x256x28x28::acdb", "256x8x3x3", padding=1, groups=32),
    call("conv", "1x128x56x56", "128x4x3x3", padding=1, groups=32),
    call("conv", "1x512x1x1", "512x512x3x3", padding=1),
    call("conv", "1x512x2x2", "512x512x3x3", padding=1),
    call("conv", "1x512x7x7", "512x512x3x3", padding=1),
    call("conv", "1x1024x1x1", "1024x1024x1x1"),
    call("conv", "1x256x4x4::acdb", "256x256x3x3::acdb", padding=1),
    call("conv", "1x1x512x512", "1x1x3x3", padding=1),
    call("conv", "1x1x512x512", "1x1x11x11", padding=5),
    call("conv", "1x1x256x256", "32x1x3x3", padding=1),
    call("conv", "1x1x100000", "1x1x127"),
    call("conv", "1x1x16000", "512x1x10", strides=5),
    call("conv", "1x1x16000", "258x1x256", strides=128),
    call("conv", "1x64x128x128", "1x64x3x3", padding=1),
    call("conv", "1x64x128x128::acdb", "3x64x3x3", padding=1),
    call("conv", "1x64x128x128", "2x64x1x1"),
    call("conv", "1x3x512x512", "3x3x1x1"),
    call("conv", "1x3x512x512", "3x3x3x3", padding=1),
    call("conv", "1x32x20000", "1x32x7", padding=3),
    call("conv", "1x128x2000", "128x128x7", padding=9, dilation=3),
    call("conv", "1x64x1000x1", "64x64x5x1", padding=(2, 0)),
    call("conv", "1x64x56x56", "64x64x1x1"),
    call("conv", "1x3x224x224", "768x3x16x16", strides=16),
    call("conv", "4096x3x4x4", "8x3x3x3", padding=1),
    call("conv", "1024x1x28x28", "6x1x5x5"),
    call("conv", "1x1x64x64x64", "1x1x3x3x3", padding=1),
    call("conv", "1x64x28x28:f16", "64x64x3x3:f16", padding=1),
    call("conv", "1x3x256x256", "3x1x5x5", padding=2, groups=3, prop_kind=_DATA),
    call("conv", "1x3x256x256", "3x1x5x5", padding=2, groups=3, prop_kind=_WEIGHTS),
    call("conv", "4x3x128x128", "32x3x3x3", padding=1, prop_kind=_DATA),
    call("conv", "4x3x128x128", "64x3x7x7", strides=2, padding=3, prop_kind=_DATA),
    call("conv", "1x64x128x128", "1x64x3x3", padding=1, prop_kind=_WEIGHTS),
    call("conv", "1x1x256x256", "1x1x5x5", padding=2, prop_kind=_WEIGHTS),
    call("conv", "1x128x28x28", "128x4x3x3", padding=1, groups=32, prop_kind=_WEIGHTS),
    call("conv", "1x512x1x1", "512x512x3x3", padding=1, prop_kind=_DATA),
    call("conv", "1x512x1x1", "512x512x3x3", padding=1, prop_kind=_WEIGHTS),
    call("deconv", "1x24x320x320", "24x1x2x2", strides=2),
    call("deconv", "1x24x320x320::acdb", "24x1x2x2", strides=2),
    call("deconv", "1x64x64x64", "64x3x4x4", strides=2, padding=1),
    call("deconv", "1x3x256x256", "3x1x4x4", strides=2, padding=1, groups=3),
    call("deconv", "1x256x200", "256x128x16", strides=8, padding=4),
    call("deconv", "1x514x200", "514x1x512", strides=128),
    call("deconv", "1x100x1x1", "100x512x4x4"),
]

_MATRICES = [
    call("matmul", "4096x4096::ba", "4096x1"),
    call("matmul", "4096x4096", "4096x1"),
    call("matmul", "4096x4096::ba", "4096x4"),
    call("matmul", "4096x4096", "4096x3"),
    call("matmul", "1x4096", "4096x4096"),
    call("matmul", "1x4096", "4096x4096::ba"),
    call("matmul", "2048x2048:bf16", "2048x1:bf16"),
    call("matmul", "1x2048:f16", "2048x2048:f16"),
    call("matmul", "12x2048", "2048x2048"),
    call("matmul", "16x2048", "2048x2048::ba"),
    call("matmul", "1x1000000", "1000000x1"),
    call("matmul", "3x200000::ba", "200000x3"),
    call("matmul", "64x50000::ba", "50000x64"),
    call("matmul", "2000x1", "1x2000"),
    call("matmul", "500000x3", "3x3"),
    call("matmul", "3x3", "3x500000"),
    call("matmul", "200000x8", "8x1"),
    call("matmul", "512x512::ba", "512x512::ba"),
    call("matmul", "50000x3x3", "50000x3x3"),
    call("matmul", "50000x4x4", "50000x4x1"),
    call("matmul", "20000x1x64", "20000x64x1"),
    call("matmul", "4096x16x16", "4096x16x16"),
    call("matmul", "192x49x32", "192x32x49::acb"),
    call("matmul", "96x1x64", "96x64x512::acb"),
    call("inner_product", "100000x16", "1x16"),
    call("inner_product", "4096x1024", "2x1024"),
    call("inner_product", "4096x1024", "1x1024", prop_kind=_WEIGHTS),
    call("inner_product", "4096x1024", "1x1024", prop_kind=_DATA),
    call("inner_product", "1x2048", "2048x2048", prop_kind=_WEIGHTS),
]

_POOLS = [
    call("max_pool", "8x64x56x56", kernel=2, prop_kind=_DATA),
    call("max_pool", "4x64x112x112", kernel=3, strides=2, padding=1, prop_kind=_DATA),
    call("max_pool", "4x64x112x112::acdb", kernel=3, strides=2, padding=1, prop_kind=_DATA),
    call("max_pool", "1x1x1024x1024", kernel=2, prop_kind=_DATA),
    call("max_pool", "32x128x500", kernel=500, prop_kind=_DATA),
    call("avg_pool", "8x64x56x56", kernel=2, prop_kind=_DATA),
    call("avg_pool", "1x1x1024x1024", kernel=3, strides=1, padding=1, prop_kind=_DATA),
    call("avg_pool", "32x512x7x7", kernel=7, prop_kind=_DATA),
    call("max_pool", "1x1x1024x1024", kernel=2),
    call("max_pool", "1x3x512x512::acdb", kernel=2),
    call("max_pool", "1x3x512x512:u8:acdb", kernel=2),
    call("max_pool", "1x3x512x512:s32", kernel=2),
    call("max_pool", "1x64x56x56:bf16", kernel=3, strides=2),
    call("max_pool", "1x256x4000x1", kernel=(4, 1)),
    call("max_pool", "1x2x500000", kernel=400, strides=160),
    call("max_pool", "8192x16x2x2", kernel=2),
    call("avg_pool", "1x3x512x512::acdb", kernel=3, strides=1, padding=1),
    call("avg_pool", "1x256x4000x1", kernel=(4, 1)),
    call("avg_pool", "1x1x1024x1024", kernel=32),
    call("avg_pool", "1x2x500000", kernel=400, strides=160),
    call("avg_pool", "8192x16x4x4", kernel=2),
    call("adaptive_avg_pool", "1x512x60x60", output_size=7),
    call("adaptive_avg_pool", "8x512x10x10", output_size=7),
    call("adaptive_avg_pool", "1x512x60x60::acdb", output_size=7),
    call("adaptive_avg_pool", "1x3x500x500", output_size=224),
]

_ATTENTION = [
    call("attention", "1x32x1x128", "1x32x2048x128", "1x32x2048x128"),
    call("attention", "1x32x1x128", "1x8x2048x128", "1x8x2048x128"),
    call("attention", "1x9x1x64:bf16", "1x3x1024x64:bf16", "1x3x1024x64:bf16"),
    call("attention", "1x1x1x64", "1x1x100000x64", "1x1x100000x64"),
    call("attention", "1x12x4x64", "1x12x1500x64", "1x12x1500x64"),
    call("attention", "1x8x4096x40", "1x8x77x40", "1x8x77x40"),
    call("attention", "1x4x20000x32", "1x4x1x32", "1x4x1x32"),
    call("attention", "1x1x1024x512", "1x1x1024x512", "1x1x1024x512"),
    call("attention", "1x2x1024x1", "1x2x1024x1", "1x2x1024x1"),
    call("attention", "2048x4x3x16", "2048x4x3x16", "2048x4x3x16"),
    call("attention", "64x3x49x32", "64x3x49x32", "64x3x49x32", "3x49x49"),
    call("attention", "256x8x9x64", "256x8x9x64", "256x8x9x64"),
    call("attention", "1x8x512x64", "1x8x512x64", "1x8x512x64", causal=True),
    call("attention", "1x8x512x64", "1x8x512x64::abdc", "1x8x512x64", "512x512"),
    call("attention", "1x8x256x64:f16", "1x8x256x64:f16", "1x8x256x64:f16"),
]

_RESAMPLINGS = [
    call("resampling", tensor, algorithm=algorithm, output_size=size, **direction)
    for tensor, algorithms, size, direction in [
        ("1x1x512x512", "nearest linear cubic", 1024, {}),
        ("1x3x512x512::acdb", "nearest linear cubic", 700, {}),
        ("1x3x1080x1920:u8:acdb", "nearest linear", 224, {}),
        ("1x3x256x256:u8:acdb", "nearest linear", 512, {}),
        ("1x3x1080x1920", "nearest linear cubic", (135, 240), {}),
        ("1x3x2048x2048", "linear", 16, {}),
        ("1x64x64x64:bf16", "nearest linear", 128, {}),
        ("1x256x1x1", "nearest linear", 64, {}),
        ("1x256x2000x1", "nearest linear", (4000, 1), {}),
        ("4096x16x2x2", "nearest linear", 4, {}),
        ("1x1x200000", "nearest linear", 800000, {}),
        ("1x4x32x32x32", "nearest linear", 64, {}),
        ("1x64x64x64", "nearest linear cubic", 128, {"prop_kind": _DATA}),
        ("1x3x256x256::acdb", "nearest linear", 512, {"prop_kind": _DATA}),
        ("1x3x1024x1024", "linear", 64, {"prop_kind": _DATA}),
        ("1x256x1x1", "linear", 64, {"prop_kind": _DATA}),
    ]
    for algorithm in algorithms.split()
]

_CHANNELS = [
    call("shuffle", "8x116x28x28::acdb", groups=2),
    call("shuffle", "8x240x28x28::acdb", groups=8),
    call("shuffle", "8x116x28x28:u8:acdb", groups=2),
    call("shuffle", "1x6x512x512::acdb", groups=2),
    call("shuffle", "4096x64x1x2", groups=4),
    call("lrn", "1x3x512x512::acdb", size=5),
    call("lrn", "4096x64x1x1", size=5),
]

# Of the peers, only ONNX Runtime has these.
_REGIONS = [
    roi(kind, *case)
    for kind in ("roi_pooling", "roi_align")
    for case in [
        ((1, 1, 800, 800), 50, 32, 1),
        ((1, 3, 800, 800), 8, 128, 1),
        ((1, 256, 200, 200), 1, 7, 4),
        ((1, 2048, 25, 25), 100, 1, 32),
        ((1, 8, 50, 50), 5000, 2, 16),
    ]
]

SUITES = {
    "cliffs": Suite(
        "Cliffs",
        [
            *_CONVOLUTIONS,
            *_MATRICES,
            *_POOLS,
            *_ATTENTION,
            *_RESAMPLINGS,
            *_CHANNELS,
            *_REGIONS,
            *elementwise_cliffs.PROBLEMS,
        ],
        1.0,
        0.67,
        peers=("pytorch", "numpy", "onnxruntime"),
    )
}
