"""Reads a transformer's files, from a folder or from the Hugging Face hub."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 that many checkpoints hold)
from numpy.typing import NDArray


def read_tokenizer(path: Path) -> Any:
    """A tokenizer from its JSON file, set neither to pad nor to truncate."""
    from tokenizers import Tokenizer

    settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    # Version 1 must compile it, but `transformers` installs only beside an earlier version.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


class Checkpoint:
    """`source` is a folder, or a model's name on the hub. `checkpoint[name]` reads one tensor.

    The tensors are in one safetensors file, or in the shards that an index lists.
    """

    def __init__(self, source: str | Path) -> None:
        from huggingface_hub.errors import EntryNotFoundError

        self._source = source
        try:
            self._files = self._tensors_in(self.path("model.safetensors"))
        except (FileNotFoundError, EntryNotFoundError) as missing:
            try:
                shards = self.settings("model.safetensors.index.json")["weight_map"]
            except (FileNotFoundError, EntryNotFoundError):
                raise missing from None
            self._files = {}
            for shard in sorted(set(shards.values())):
                self._files |= self._tensors_in(self.path(shard))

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
        return read_tokenizer(self.path("tokenizer.json"))

    def chat_text(self, messages: list[dict[str, str]]) -> str:
        """A conversation as the model expects it, up to where the assistant speaks next."""
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        settings = self.settings("tokenizer_config.json")
        source = settings.get("chat_template") or self.path("chat_template.jinja").read_text(
            "utf-8"
        )
        environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        template = environment.from_string(source, globals=settings)
        return str(template.render(messages=messages, add_generation_prompt=True))

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._files:
            raise ValueError(f"{self._source} has no tensor named {name}")
        with self._opened(self._files[name]) as file:
            tensor: NDArray[Any] = file.get_tensor(name)
        return tensor

    def _tensors_in(self, path: Path) -> dict[str, Path]:
        with self._opened(path) as file:
            return dict.fromkeys(file.keys(), path)

    @staticmethod
    def _opened(path: Path) -> Any:
        """Each read opens the file anew, so that none of it stays mapped."""
        from safetensors import safe_open

        return safe_open(path, "np")
