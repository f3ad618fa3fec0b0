"""A language model in one of four runtimes, behind the interface of the example's decoder."""

import ctypes
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from time import perf_counter
from timeit import repeat
from typing import Any

import numpy as np

import generate
import primdnn as dnn

from .. import decode_files
from ..decode_files import CAPACITY, STEPS
from . import Settings, UnsupportedError


class LlamaCpp:
    """Through its C interface, with its default f16 cache."""

    def __init__(self, weights: str, threads: int, *, has_flash_attention: bool) -> None:
        if find_spec("llama_cpp") is None:
            raise UnsupportedError("llama-cpp-python is not installed")
        import llama_cpp

        self.library = library = llama_cpp
        self.silence = library.llama_log_callback(lambda *_: None)
        library.llama_log_set(self.silence, None)
        library.llama_backend_init()
        path = bytes(decode_files.gguf_file(weights))
        model = library.llama_model_load_from_file(path, library.llama_model_default_params())
        options = library.llama_context_default_params()
        options.n_ctx = options.n_batch = CAPACITY
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(has_flash_attention)
        self.context = library.llama_init_from_model(model, options)
        self.words = library.llama_vocab_n_tokens(library.llama_model_get_vocab(model))

    def __call__(self, tokens: Sequence[int]) -> Any:
        ids = (ctypes.c_int32 * len(tokens))(*tokens)
        if self.library.llama_decode(self.context, self.library.llama_batch_get_one(ids, len(ids))):
            raise RuntimeError("llama.cpp could not decode")
        logits = self.library.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, (self.words,)).copy()

    def reset(self) -> None:
        """Empties the cache."""
        self.library.llama_memory_clear(self.library.llama_get_memory(self.context), False)


class OnnxDecoder:
    """`module` has ONNX Runtime's interface. Each call's caches are the next one's inputs."""

    past: dict[str, Any]

    def __init__(self, module: Any, threads: int) -> None:
        options = module.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = module.InferenceSession(decode_files.onnx_decoder_file(), options)
        self.reset()

    def __call__(self, tokens: Sequence[int]) -> Any:
        self.length += len(tokens)
        feeds = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, self.length), int)}
        logits, *present = self.session.run(None, feeds | self.past)
        self.past = dict(zip(self.past, present, strict=True))
        return logits[0, -1]

    def reset(self) -> None:
        """Empties the cache."""
        self.length = 0
        self.past = {
            each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
            for each in self.session.get_inputs()[2:]
        }


class Library:
    """Holds one decoder at a time."""

    version = ""
    decoder: Any

    def __init__(self, settings: Settings) -> None:
        self.settings, self.tokens = settings, decode_files.tokens()

    def open(self, runtime: str, weights: str) -> None:
        """Loads the model, and warms it up on a few tokens."""
        threads, self.decoder = self.settings.threads, None
        if runtime.startswith("llama.cpp"):
            self.decoder = LlamaCpp(weights, threads, has_flash_attention="flash" in runtime)
        elif weights == "onnx":
            module = dnn.onnx if runtime == "primdnn" else import_module(runtime)
            self.decoder = OnnxDecoder(module, threads)
        else:
            self.decoder = generate.load(weights, capacity=CAPACITY)
        for count in (decode_files.PROMPT, 1, 1):
            self.decoder(self.tokens[:count])

    def read(self, count: int) -> float:
        """Starts again with a prompt of this length. Returns its tokens a second."""
        self.decoder.reset()
        start = perf_counter()
        self.logits, self.position = [self.decoder(self.tokens[:count])], count
        return count / (perf_counter() - start)

    def decode(self) -> float:
        """Adds the next tokens one at a time. Returns their tokens a second."""
        start = perf_counter()
        for token in self.tokens[self.position : self.position + STEPS]:
            self.logits.append(self.decoder([token]))
        self.position += STEPS
        return STEPS / (perf_counter() - start)

    def all_logits(self) -> Any:
        """Those of each call since `read`."""
        return np.array(self.logits)

    def bandwidth(self) -> float:
        """The bytes a second that NumPy reads from memory, on the same number of threads."""
        parts = np.ones((self.settings.threads, (128 << 20) // self.settings.threads), np.int32)
        with ThreadPoolExecutor(len(parts)) as pool:
            seconds = min(repeat(lambda: list(pool.map(np.max, parts)), number=1, repeat=10))
        return parts.nbytes / seconds
