"""Reads a transformer's files, from a folder or from the Hugging Face hub."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 that many checkpoints hold)
from numpy.typing import NDArray


class Checkpoint:
    """`source` is a folder, or a model's name on the hub. `checkpoint[name]` reads one tensor."""

    def __init__(self, source: str | Path) -> None:
        self._source = source
        self._weights = self.path("model.safetensors")

    def path(self, name: str) -> Path:
        """One of its files, which is downloaded if it has to be."""
        from huggingface_hub import hf_hub_download

        if not isinstance(self._source, Path) and not Path(self._source).is_dir():
            return Path(hf_hub_download(self._source, name))
        return Path(self._source, name).resolve(strict=True)

    def settings(self, name: str) -> Any:
        """The contents of a JSON file."""
        return json.loads(self.path(name).read_bytes())

    def tokenizer(self) -> Any:
        """Its tokenizer, set neither to pad nor to truncate."""
        from tokenizers import Tokenizer

        settings = self.settings("tokenizer.json") | {"padding": None, "truncation": None}
        tokenizer = Tokenizer.from_str(json.dumps(settings))
        # Version 1 must compile it, but `transformers` installs only beside an earlier version.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    def __getitem__(self, name: str) -> NDArray[Any]:
        from safetensors import safe_open

        with safe_open(self._weights, "np") as file:
            tensor: NDArray[Any] = file.get_tensor(name)
        return tensor
