"""The inputs of the ONNX models, which are the same in every process."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
Size = tuple[int, ...]

_IMAGE = (1, 3, 224, 224)
# The shape of each model's first input.
SIZES: dict[str, Size] = {
    "resnet50": _IMAGE,
    "mobilenet_v2": _IMAGE,
    "vit": _IMAGE,
    "minilm": (1, 128),
    "minilm_int8": (1, 128),
    "whisper_encoder": (1, 80, 3000),
    "ocr_detect": (1, 3, 640, 640),
    "ocr_read": (1, 3, 48, 320),
    "piper": (1, 60),
    "silero": (1, 576),
    "resnet50_int8": _IMAGE,
}
# The shapes that text, speech and OCR bring. The detector takes only multiples of 32.
VARYING_SIZES: dict[str, list[Size]] = {
    "minilm": [(1, tokens) for tokens in range(16, 257)],
    "ocr_read": [(1, 3, 48, width) for width in range(120, 1001)],
    "piper": [(1, phonemes) for phonemes in range(20, 61)],
    "ocr_detect": [(1, 3, h, w) for h in range(192, 801, 32) for w in range(192, 801, 32)],
}


def feeds(model: str, size: Size) -> Feeds:
    """Seeded inputs by name. `size` is the shape of the first."""
    rng = np.random.default_rng(size)
    if model.startswith("minilm"):
        tokens = rng.integers(1000, 30000, size)
        return {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
    if model == "piper":  # these scales turn its noise off
        return {
            "input": rng.integers(1, 100, size),
            "input_lengths": np.array(size[1:]),
            "scales": np.array([0, 1, 0], np.float32),
        }
    values = rng.standard_normal(size, np.float32)
    if model == "silero":
        state = np.zeros((2, 1, 128), np.float32)
        return {"input": values / 10, "state": state, "sr": np.array(16000)}
    return {"x": values}
