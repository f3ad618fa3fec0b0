"""The rows of the `cliffs` suite for elementwise work, reductions, norms, copies and indexing."""

from ..calls import call

_SQUARE = "1024x1024"

_ELTWISE = [
    *(call("eltwise", _SQUARE, algorithm="pow", alpha=1, beta=b) for b in (-0.5, -2, 2, 3, 1.7)),
    *(
        call("eltwise", f"{_SQUARE}:{t}", algorithm="relu")
        for t in ("s32", "u8", "s64", "bf16", "f16")
    ),
    *(
        call("eltwise", _SQUARE, algorithm=name)
        for name in ("sin", "erf", "log1p", "expm1", "rsqrt", "floor", "log")
    ),
    call("eltwise", f"{_SQUARE}:s8", algorithm="abs", wrap=True),
    call("eltwise", f"{_SQUARE}:u8", algorithm="clip", alpha=3, beta=200),
    call("eltwise", f"{_SQUARE}:s32", algorithm="square"),
    call("eltwise", f"{_SQUARE}:bool", algorithm="not"),
    call("eltwise", f"{_SQUARE}:bf16", algorithm="neg"),
    call("eltwise", f"{_SQUARE}:bf16", algorithm="gelu_erf"),
]

_BINARY = [
    *(
        call("binary", f"{_SQUARE}:{t}", f"{_SQUARE}:{t}", algorithm="add", wrap=t == "u8")
        for t in ("s32", "u8", "s64", "bf16", "f16")
    ),
    *(
        call("binary", f"{_SQUARE}:{t}", f"{_SQUARE}:{t}", algorithm="mul", wrap=t == "u8")
        for t in ("s32", "u8", "s64")
    ),
    *(
        call("binary", f"{_SQUARE}:{t}", f"{_SQUARE}:{t}", algorithm="gt")
        for t in ("f32", "u8", "s64")
    ),
    *(call("binary", _SQUARE, _SQUARE, algorithm=name) for name in ("max", "pow", "mod")),
    *(
        call("binary", f"{_SQUARE}:{t}", f"1:{t}", algorithm="div_floor")
        for t in ("s32", "s64", "u8")
    ),
    call("binary", f"{_SQUARE}:bool", f"{_SQUARE}:bool", algorithm="and"),
    call("binary", _SQUARE, "1", algorithm="pow"),
    call("binary", _SQUARE, f"{_SQUARE}::ba", algorithm="add"),
    call("binary", "1024x1", "1x1024", algorithm="sub"),
    call("binary", "300000x3", "3", algorithm="mul"),
    call("binary", "300000x3", "300000x1", algorithm="div"),
    call("binary", "300000x3:u8", "3:u8", algorithm="max"),
    call("binary", "30000x32:s32", "32:s32", algorithm="add"),
    call("binary", "2048x64x2x2", "64x1x1", algorithm="add"),
    call("binary", "64x256x7x7:bf16", "64x256x1x1:bf16", algorithm="mul"),
    call("sum", *[_SQUARE] * 3),
    call("sum", *[f"{_SQUARE}:s32"] * 3),
]

_REDUCTIONS = [
    *(
        call("reduction", f"{_SQUARE}:{t}", algorithm="max", axes=axis)
        for t in ("s32", "u8", "s64", "bf16")
        for axis in (1, 0)
    ),
    *(
        call("reduction", f"{_SQUARE}:{t}", algorithm="sum", axes=axis, wrap=True)
        for t in ("s32", "u8", "s64", "bf16")
        for axis in (1, 0)
    ),
    *(
        call("reduction", _SQUARE, algorithm=name, axes=axis)
        for name in ("mul", "norm_lp_sum")
        for axis in (1, 0)
    ),
    *(
        call("reduction", dims, algorithm="sum", axes=axis)
        for dims in ("300000x3", "3x300000")
        for axis in (1, 0)
    ),
    call("reduction", "3x300000:s32", algorithm="sum", axes=0),
    call("reduction", "300000x3:s32", algorithm="sum", axes=0),
    call("reduction", "300000x3:u8", algorithm="max", axes=1),
    call("reduction", "1000000x1", algorithm="mean", axes=1),
    call("reduction", "100000x4x2", algorithm="max", axes=1),
    call("reduction", "64x256x7x7", algorithm="mean", axes=(2, 3)),
    call("reduction", "64x256x7x7", algorithm="mean", axes=(0, 2, 3)),
    call("reduction", f"{_SQUARE}:bool", algorithm="max", axes=1),
]

_NORMS = [
    call("softmax", "500000x2"),
    call("softmax", "100000x10", log=True),
    call("softmax", "1x1000000"),
    call("softmax", "2x500000", axis=0),
    call("softmax", "300000x3", axis=0),
    call("softmax", "20000x16x3", axis=1),
    call("softmax", f"{_SQUARE}:bf16"),
    call("layer_norm", "250000x4", "4", "4"),
    call("layer_norm", "1x1000000", "1000000", "1000000"),
    call("layer_norm", f"{_SQUARE}:bf16", "1024:bf16", "1024:bf16"),
    call("batch_norm", "300000x3", "3", "3"),
    call("batch_norm", "1x1x1024x1024", "1", "1"),
    call("batch_norm", "2048x128x2x2", "128", "128"),
    call("batch_norm", "8x64x56x56:bf16", "64:bf16", "64:bf16"),
    call("group_norm", "4096x256x1x1", "256", "256", groups=32),
    call("group_norm", "1x3x512x512::acdb", "3", "3", groups=1),
    call("group_norm", "1024x64x4x4", "64", "64", groups=64),
]

_COPIES = [
    *(call("reorder", f"{_SQUARE}:{t}:ba") for t in ("s64", "bool")),
    call("reorder", "1x3x512x512:s64:acdb"),
    call("reorder", "100000x3x3::acb"),
    *(
        call("cast", f"{_SQUARE}:{src}", dtype=dst)
        for src, dst in (
            ("f32", "s64"),
            ("s64", "f32"),
            ("s64", "s32"),
            ("u8", "s32"),
            ("bool", "f32"),
            ("f32", "bool"),
        )
    ),
    call("concat", *["1x16"] * 2800, axis=0),
    call("concat", *["300000x1"] * 3, axis=1),
    call("concat", *["300000x1:u8"] * 3, axis=1),
    call("concat", *["100000x2"] * 4, axis=1),
    call("concat", *["4096x1"] * 200, axis=1),
]

_INDEXING = [
    call("gather", "1000000", "1000000:s64"),
    call("gather", "100000x4", "250000:s64"),
    call("gather", _SQUARE, "512:s64", axis=1),
    call("gather_elements", _SQUARE, f"{_SQUARE}:s64", axis=1),
    call("scatter", "1000x256", "4096:s64", "4096x256", accumulate=True),
    call("scatter", "1000", "1000000:s64", "1000000", accumulate=True),
    call("pad", "300000x3", padding=((0, 0), (0, 1))),
    call("pad", "1x3x512x512::acdb", padding=((0, 0), (0, 0), (3, 3), (3, 3)), mode="reflect"),
    call("cumsum", "1000000", axis=0),
    call("cumsum", "300000x3", axis=0),
    call("cumsum", f"{_SQUARE}:s32", axis=1),
    call("arg_max", "100000x10", axis=1),
    call("arg_max", "1x21x256x256", axis=1),
    call("arg_max", f"{_SQUARE}:u8", axis=1),
    call("arg_max", f"{_SQUARE}:s64", axis=1),
    call("top_k", "1x100000", k=20000),
    call("top_k", "50000x8", k=2),
]

PROBLEMS = [*_ELTWISE, *_BINARY, *_REDUCTIONS, *_NORMS, *_COPIES, *_INDEXING]
