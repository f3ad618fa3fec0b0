"""What a language model does between its products, beside PyTorch and NumPy."""

from ..calls import call
from .suite import Suite

_HEADS, _LOGITS = "1x32x512x128", "64x49152"

SUITES = {
    "indexing": Suite(
        "Indexing",
        [
            call("gather", "30522x768", "512:s64"),
            call("top_k", _LOGITS, k=50),
            call("arg_max", _LOGITS, axis=-1),
            call("select", f"{_HEADS}:bool", _HEADS, _HEADS),
            call("pad", _HEADS, padding=((0, 0), (0, 0), (1, 1), (1, 1))),
            call("cumsum", _HEADS, axis=-1),
            call("rotary", _HEADS, "512x64", "512x64"),
        ],
        1.5,
        0.7,
        peers=("pytorch", "numpy"),
    )
}
