"""examples/generate.py agrees with `transformers`."""

import numpy as np
import pytest
import torch

import generate
from tests.peers.test_examples import run

transformers = pytest.importorskip("transformers")
LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 4.0}
LLAMA3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}


@pytest.fixture(scope="module")
def small_llama(tmp_path_factory):
    """A checkpoint that differs from SmolLM2 in every size and option, and is in shards."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 90, "hidden_size": 48, "intermediate_size": 80, "head_dim": 16}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 1}
    options = {"tie_word_embeddings": False, "attention_bias": True, "rope_parameters": LLAMA3}
    config = transformers.LlamaConfig(max_position_embeddings=40, **sizes, **options)
    model, folder = transformers.LlamaForCausalLM(config), tmp_path_factory.mktemp("llama")
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) / 8
        model.save_pretrained(folder, max_shard_size="50KB")
        assert len(list(folder.glob("*.safetensors"))) > 1
        tokens = torch.randint(90, (1, 40))
        return folder, tokens[0].tolist(), model(tokens).logits[0].numpy()


@pytest.mark.parametrize(
    ("weights", "error"), [("f32", 1e-5), ("bf16", 0.02), ("int8", 0.05), ("int4", 0.4)]
)
def test_another_checkpoint_up_to_a_full_cache(small_llama, weights, error):
    folder, tokens, expected = small_llama
    decoder = generate.load(weights, folder)
    for start, end in ((0, 20), (20, 21), (21, 22), (22, 39), (39, 40), (0, 3)):
        if not start:
            decoder.reset()
        difference = decoder(tokens[start:end]) - expected[end - 1]
        assert np.linalg.norm(difference) < error * np.linalg.norm(expected[end - 1])
    with pytest.raises(generate.CacheFullError, match="holds 3 of 40 tokens, and 38 more"):
        decoder(tokens[:38])
    for wrong in ([], [90], [-1], [0.5]):
        with pytest.raises(ValueError, match="from 0 to 89"):
            decoder(wrong)
    assert decoder.length == 3


def test_a_greedy_chat_in_f32_is_that_of_transformers():
    prompt = "Name three colours."
    tokenizer = transformers.AutoTokenizer.from_pretrained(generate.MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(generate.MODEL, dtype=torch.float32)
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
    )
    tokens = model.generate(**inputs, max_new_tokens=16, do_sample=False)
    expected = tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    result = run("generate.py", prompt, "--weights", "f32", "--max-tokens", "16")
    assert result.stdout.startswith(f"{expected}\n[prompt: "), result.stderr
