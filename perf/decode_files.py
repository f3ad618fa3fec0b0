"""SmolLM2 in the peers' formats, its test tokens, and PyTorch's logits. Each is made once."""

import re
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from numpy.typing import NDArray

import generate
import primdnn as dnn
from checkpoint import Checkpoint

_FOLDER = Path(__file__).parents[1] / "build" / "perf" / "decode"
PROMPT, STEPS, LONG_PROMPT, CAPACITY = 128, 64, 2000, 2304
# GGUF's types for the layers and for the tied embedding.
_GGUF_TYPES = {"int4": ("Q4_0", "Q8_0"), "int8": ("Q8_0", "Q8_0"), "bf16": ("BF16", "BF16")}
_GGUF_NAMES = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    "self_attn.o_proj": "attn_output",
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}


def _made(name: str, write: Callable[[Path], object]) -> Path:
    path = _FOLDER / name
    if not path.exists():
        _FOLDER.mkdir(parents=True, exist_ok=True)
        write(partial := path.with_stem("partial"))
        partial.replace(path)
    return path


def tokens() -> list[int]:
    """English prose, from Python's own manual."""
    text = re.sub(r"[\s*=]+", " ", " ".join(topics[n] for n in ("execmodel", "objects", "types")))
    return list(Checkpoint(generate.MODEL).tokenizer().encode(text).ids)[:CAPACITY]


def expected_logits() -> NDArray[np.float32]:
    """PyTorch's in f32, after the prompt and after each later token."""

    def write(path: Path) -> None:
        import torch
        from transformers import AutoModelForCausalLM

        model = AutoModelForCausalLM.from_pretrained(generate.MODEL, dtype=torch.float32)
        with torch.no_grad():
            logits = model(torch.tensor([tokens()[: PROMPT + STEPS]])).logits
        np.save(path, logits[0, PROMPT - 1 :].numpy())

    logits: NDArray[np.float32] = np.load(_made("logits.npy", write))
    return logits


def gguf_file(weights: str) -> Path:
    """For llama.cpp, with no vocabulary."""
    return _made(f"{weights}.gguf", lambda path: _write_gguf(path, *_GGUF_TYPES[weights]))


def bytes_per_token(weights: str, length: int) -> int:
    """What a step must read: the weights, as large as in GGUF, and an f16 cache of this length."""
    config = Checkpoint(generate.MODEL).settings("config.json")
    width = config["hidden_size"] // config["num_attention_heads"] * config["num_key_value_heads"]
    cache: int = config["num_hidden_layers"] * 2 * length * width * 2
    return gguf_file(weights).stat().st_size + cache


def _write_gguf(path: Path, layer_type: str, table_type: str) -> None:
    import gguf

    files, writer = Checkpoint(generate.MODEL), gguf.GGUFWriter(path, "llama")
    config = files.settings("config.json")
    size = config["hidden_size"] // config["num_attention_heads"]
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    def add(name: str, source: str, type_name: str) -> None:
        w = files[f"model.{source}.weight"].astype(np.float32)
        if name.endswith(("attn_q", "attn_k")):  # llama.cpp rotates neighbouring pairs
            w = w.reshape(-1, 2, size // 2, w.shape[1]).swapaxes(1, 2).reshape(w.shape)
        kind = gguf.GGMLQuantizationType[type_name if w.ndim == 2 else "F32"]
        writer.add_tensor(f"{name}.weight", gguf.quantize(w, kind), raw_dtype=kind)

    add("token_embd", "embed_tokens", table_type)
    add("output_norm", "norm", "F32")
    for index in range(config["num_hidden_layers"]):
        for source, name in _GGUF_NAMES.items():
            add(f"blk.{index}.{name}", f"layers.{index}.{source}", layer_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def onnx_decoder_file() -> Path:
    """A 4-bit decoder, in the form that ONNX Runtime's model builder gives."""
    return _made("int4.onnx", lambda path: path.write_bytes(_OnnxDecoder().serialized()))


class _OnnxDecoder:
    def __init__(self) -> None:
        self.files = Checkpoint(generate.MODEL)
        self.config = self.files.settings("config.json")
        self.config["head_dim"] = self.config["hidden_size"] // self.config["num_attention_heads"]
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, operator: str, *inputs: Any, outputs: Any = None, **attributes: Any) -> str:
        from onnx import helper, numpy_helper

        names = []
        for each in inputs:
            names.append(each if isinstance(each, str) else f"constant{len(self.constants)}")
            if not isinstance(each, str):
                self.constants.append(numpy_helper.from_array(np.asarray(each), names[-1]))
        domain, _, operator = operator.rpartition(".")
        outputs = outputs or [f"value{len(self.nodes)}"]
        self.nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return str(outputs[0])

    def weight(self, name: str) -> NDArray[np.float32]:
        return self.files[f"model.{name}.weight"].astype(np.float32)

    def linear(self, x: str, *names: str, outputs: Any = None) -> str:
        w = dnn.quantize_weights(np.concatenate([self.weight(name) for name in names]).T, "s4")
        (depth, columns), codes = w.shape, (w.codes.T + 8).astype(np.uint8)
        stored = (codes[:, ::2] | codes[:, 1::2] << 4).reshape(columns, -1, 16)
        sizes = {"K": depth, "N": columns, "bits": 4, "block_size": 32, "accuracy_level": 4}
        return self.node(
            "com.microsoft.MatMulNBits", x, stored, w.scales.T, outputs=outputs, **sizes
        )

    def add_and_norm(self, x: str, y: str, name: str) -> tuple[str, str]:
        outputs, epsilon = [f"{name}.result", "", "", f"{name}.sum"], self.config["rms_norm_eps"]
        operator = "com.microsoft.SkipSimplifiedLayerNormalization"
        self.node(operator, x, y, self.weight(name), outputs=outputs, epsilon=epsilon)
        return outputs[3], outputs[0]

    def add_layers(self) -> None:
        node, config = self.node, self.config
        ones = node("ReduceSum", "attention_mask", [1])
        last = node("Cast", node("Sub", ones, [1]), to=6)
        total = node("Cast", node("Gather", node("Shape", "attention_mask"), 1), to=6)
        tables = [node("Identity", table) for table in generate.rotary_tables(config, CAPACITY)]
        x = node("Gather", self.weight("embed_tokens"), "input_ids")
        scale, layers = self.weight("layers.0.input_layernorm"), config["num_hidden_layers"]
        y = node("SimplifiedLayerNormalization", x, scale, epsilon=config["rms_norm_eps"])
        for index in range(layers):
            name = f"layers.{index}"
            y = node(
                "com.microsoft.GroupQueryAttention",
                self.linear(y, *(f"{name}.self_attn.{part}_proj" for part in "qkv")),
                *("", "", f"past.{2 * index}", f"past.{2 * index + 1}", last, total, *tables),
                outputs=[f"{name}.attention", f"present.{2 * index}", f"present.{2 * index + 1}"],
                num_heads=config["num_attention_heads"],
                kv_num_heads=config["num_key_value_heads"],
                do_rotary=1,
            )
            y = self.linear(y, f"{name}.self_attn.o_proj")
            x, y = self.add_and_norm(x, y, f"{name}.post_attention_layernorm")
            gate, up = (self.linear(y, f"{name}.mlp.{part}_proj") for part in ("gate", "up"))
            y = node("Mul", node("Mul", gate, node("Sigmoid", gate)), up)
            following = f"layers.{index + 1}.input_layernorm" if index + 1 < layers else "norm"
            x, y = self.add_and_norm(x, self.linear(y, f"{name}.mlp.down_proj"), following)
        self.linear(y, "embed_tokens", outputs=["logits"])

    def serialized(self) -> bytes:
        from onnx import TensorProto, helper

        self.add_layers()
        config, info = self.config, helper.make_tensor_value_info
        heads, size = config["num_key_value_heads"], config["head_dim"]
        inputs = [
            info("input_ids", TensorProto.INT64, ["batch", "count"]),
            info("attention_mask", TensorProto.INT64, ["batch", "total"]),
        ]
        outputs = [info("logits", TensorProto.FLOAT, ["batch", "count", config["vocab_size"]])]
        for n in range(2 * config["num_hidden_layers"]):
            inputs.append(info(f"past.{n}", TensorProto.FLOAT, ["batch", heads, "past", size]))
            outputs.append(info(f"present.{n}", TensorProto.FLOAT, ["batch", heads, "total", size]))
        graph = helper.make_graph(self.nodes, "decoder", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        )
