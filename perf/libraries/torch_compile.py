"""A PyTorch module, run eagerly or through one of `torch.compile`'s back ends."""

import os
import tempfile
from time import perf_counter
from typing import Any

import torch

from ..torch_models import model_and_input
from . import Loaded, Settings


class Library:
    """Its problems are a model's name, "frozen", "default" or "training", and a back end."""

    def __init__(self, settings: Settings) -> None:
        torch.set_num_threads(settings.threads)
        self.version = torch.__version__

    def load(self, problem: tuple[str, str, str]) -> Loaded:
        """Training is a forward and a backward pass, with no optimizer."""
        name, mode, backend = problem
        torch.compiler.reset()
        model, x = model_and_input(name)
        run = model.train(mode == "training")
        if backend != "eager":
            option = "freezing" if backend == "inductor" else "freeze"
            run = torch.compile(model, backend=backend, options={option: mode == "frozen"})
        if backend == "inductor":  # Dynamo, too, must know before it traces
            torch._inductor.config.freezing = mode == "frozen"  # noqa: SLF001

        def infer() -> Any:
            with torch.no_grad():
                return run(x)[0].numpy()

        def train() -> Any:
            model.zero_grad()
            y = run(x)[0]
            y.square().mean().backward()
            return y.detach().numpy()

        return Loaded.returning(train if mode == "training" else infer, backend)

    def first_call(self, problem: tuple[str, str, str]) -> float:
        """The seconds that a first call takes, with nothing in Inductor's cache."""
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
            loaded, start = self.load(problem), perf_counter()
            loaded.call()
            return perf_counter() - start
