"""The `torch.compile` back end on small models of many `transformers` architectures."""

import copy

import pytest
import torch
import transformers

from tests.peers.torch_backend import assert_same, compiled

LAYERS = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
ENCODER = {**LAYERS, "intermediate_size": 48}
TEXT = {**ENCODER, "vocab_size": 99}
SPECIAL = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
CONFIGS = {
    "bert": TEXT,
    "gpt2": {**LAYERS, "vocab_size": 99, **SPECIAL, "use_cache": False},
    "llama": {**TEXT, "num_key_value_heads": 1, "use_cache": False},
    "t5": {**LAYERS, "vocab_size": 99, "d_kv": 8, "d_ff": 48, "num_layers": 1, "use_cache": False},
    "vit": {**ENCODER, "image_size": 32, "patch_size": 8},
    "swin": {"image_size": 32, "embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 4},
    "resnet": {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]},
    "convnext": {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]},
    "wav2vec2": {
        **ENCODER,
        **{"conv_dim": [16, 16], "conv_kernel": [10, 3], "conv_stride": [5, 2], "layerdrop": 0.0},
        **{"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2, "mask_time_prob": 0.0},
    },
}


def _model(name):
    config = transformers.AutoConfig.for_model(name, **CONFIGS[name])
    return transformers.AutoModel.from_config(config)


def _inputs(model, batch, length):
    if model.main_input_name == "pixel_values":
        return {"pixel_values": torch.randn(batch, 3, 32, 32)}
    if model.main_input_name == "input_values":
        return {"input_values": torch.randn(batch, 20 * length)}
    tokens, mask = torch.randint(3, 99, (batch, length)), torch.ones(batch, length, dtype=int)
    mask[0, -2:] = 0
    decoder = (
        {"decoder_input_ids": tokens[:, 3:].clone()} if model.config.is_encoder_decoder else {}
    )
    return {"input_ids": tokens, "attention_mask": mask, **decoder}


@pytest.mark.parametrize("name", CONFIGS)
@torch.no_grad()
def test_inference_as_the_sizes_change(name, watch):
    model = _model(name).eval()
    fast = compiled(model, freeze=True)
    for batch, length in ((2, 9), (3, 14), (4, 11)):
        inputs = _inputs(model, batch, length)
        assert_same(fast(**inputs)[0], model(**inputs)[0], 1e-4)
    assert 3 <= watch.runs <= 12 and not watch.fallen_regions


@pytest.mark.parametrize("name", CONFIGS)
def test_a_training_step_with_dropout(name, watch):
    ours = _model(name).train()
    theirs, inputs, results = copy.deepcopy(ours), _inputs(ours, 3, 9), []
    for model, run in ((ours, compiled(ours)), (theirs, theirs)):
        torch.manual_seed(1)
        y = run(**inputs)[0]
        y.backward(torch.arange(y.numel()).cos().reshape(y.shape))
        # `torch.compile` gives zeros, and not None, for the parameters of an unused output.
        gradients = [(p * 0 if p.grad is None else p.grad).flatten() for p in model.parameters()]
        results.append((y, torch.cat(gradients), list(model.buffers())))
    assert_same(*results, 2e-4)
    assert watch.runs >= 2 and not watch.fallen_regions
