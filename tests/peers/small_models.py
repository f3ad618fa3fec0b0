"""Small, seeded models of many architectures, and their export to ONNX."""

import warnings
from functools import partial

import torch
from torch import nn
from torch.nn import functional

LAYER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
LAYER |= {"intermediate_size": 48}
TEXT = LAYER | {"vocab_size": 50, "max_position_embeddings": 64}
PATCHES = LAYER | {"image_size": 32, "patch_size": 8}
STAGES = {"hidden_sizes": [16, 32], "depths": [1, 1]}
AUDIO = {"conv_dim": [16, 16], "conv_kernel": [10, 3], "conv_stride": [5, 2]}
AUDIO |= LAYER | {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}


# Each gives inputs by name. A larger `n` gives a larger batch, and longer axes where it may.
def tokens(n):
    mask = torch.ones(n, 3 + 2 * n, dtype=torch.int64)
    mask[1:, -2:] = 0
    return {"input_ids": torch.randint(3, 50, mask.shape), "attention_mask": mask}


def translation(n):
    return tokens(n) | {"decoder_input_ids": torch.randint(3, 50, (n, 3 + 2 * n))}


def images(n):
    return {"pixel_values": torch.randn(n, 3, 16 * n, 16 * n)}


def fixed_images(n):
    return {"pixel_values": torch.randn(n, 3, 32, 32)}


def sound(n):
    return {"input_values": torch.randn(n, 100 * n)}


def frames(n):
    return {"x": torch.randn(n, 3 + 2 * n, 16)}


class FirstOutput(nn.Module):
    """A model of `transformers`, with inputs by position."""

    def __init__(self, kind, names, options):
        import transformers

        super().__init__()
        config = transformers.AutoConfig.for_model(kind, **options)
        config.use_cache = False
        self.model, self.names = transformers.AutoModel.from_config(config), names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.inner = nn.Sequential(
            nn.MaxPool2d(2),
            nn.Conv2d(8, 16, 3, padding=1, padding_mode="reflect"),
            nn.GroupNorm(4, 16),
            nn.SiLU(),
            nn.ConvTranspose2d(16, 8, 2, 2),
            nn.InstanceNorm2d(8, affine=True),
            nn.PReLU(8),
        )
        self.last = nn.Sequential(nn.Conv2d(16, 12, 1), nn.Hardswish(), nn.PixelShuffle(2))

    def forward(self, x):
        y = self.first(x)
        y = self.last(torch.cat([y, self.inner(y)], 1))
        y = functional.interpolate(y, x.shape[2:], mode="bilinear", align_corners=True) + x
        y = functional.interpolate(y, scale_factor=1.5, mode="bicubic")
        return functional.pixel_unshuffle(functional.interpolate(y, scale_factor=2), 2)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(16, 8, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(16, 12, batch_first=True)

    def forward(self, x):
        return functional.log_softmax(functional.glu(self.gru(self.lstm(x)[0])[0]), -1)


def of_transformers(kind, inputs, **options):
    return kind, (partial(FirstOutput, kind, list(inputs(1)), options), inputs)


_SEQ2SEQ = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32}
_SEQ2SEQ |= {"decoder_ffn_dim": 32, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
_T5 = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2, "vocab_size": 50}
_RESNET = {"model_type": "resnet", "embedding_size": 8, "out_features": ["stage2"], **STAGES}
_SEGFORMER = {"num_encoder_blocks": 2, "sr_ratios": [2, 1], "num_attention_heads": [1, 2]}
_EFFICIENT = {"width_coefficient": 0.25, "depth_coefficient": 0.1, "hidden_dim": 320}
# By name: what builds the model, and what makes its inputs.
MODELS = dict(
    [
        ("unet", (UNet, images)),
        ("recurrent", (Recurrent, frames)),
        ("encoder", (lambda: nn.Sequential(nn.TransformerEncoderLayer(16, 2, 32)), frames)),
        of_transformers("bert", tokens, **TEXT),
        of_transformers("gpt2", tokens, **TEXT),
        of_transformers("llama", tokens, **TEXT, num_key_value_heads=1),
        of_transformers("t5", translation, **_T5),
        of_transformers("deberta-v2", tokens, **TEXT, relative_attention=True, pos_att_type="c2p"),
        of_transformers("clip_text_model", tokens, **TEXT),
        of_transformers("convnext", images, **STAGES, num_stages=2),
        of_transformers(
            "swin", fixed_images, image_size=32, embed_dim=16, depths=[2, 1], num_heads=[1, 2],
            window_size=4,
        ),
        of_transformers("segformer", images, **STAGES, **_SEGFORMER),
        of_transformers("dinov2", fixed_images, **PATCHES),
        of_transformers("wav2vec2", sound, **AUDIO),
        of_transformers("regnet", images, **STAGES, embedding_size=8, groups_width=8),
        of_transformers("efficientnet", images, **_EFFICIENT),
        of_transformers("detr", images, **_SEQ2SEQ, backbone_config=_RESNET, num_queries=5),
        of_transformers("clip_vision_model", fixed_images, **PATCHES),
        of_transformers("bart", translation, **_SEQ2SEQ, vocab_size=50),
        of_transformers("mpnet", tokens, **TEXT),
        of_transformers("roberta", tokens, **TEXT),
        of_transformers("bloom", tokens, **TEXT),
        of_transformers("convnextv2", images, **STAGES, num_stages=2),
        of_transformers("wavlm", sound, **AUDIO),
    ]
)  # fmt: skip


def export(name, path, *, dynamo, opset=None):
    """Every axis that may vary is dynamic. Returns feeds of two sizes."""
    torch.manual_seed(0)
    build, inputs = MODELS[name]
    model = build().eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    small, large = inputs(2), inputs(3)
    axes = {
        key: [axis for axis, size in enumerate(x.shape) if size != large[key].shape[axis]]
        for key, x in small.items()
    }
    if dynamo:
        shapes = tuple(dict.fromkeys(each, torch.export.Dim.AUTO) for each in axes.values())
        options = {"dynamic_shapes": (shapes,) if isinstance(model, FirstOutput) else shapes}
    else:
        options = {"dynamic_axes": {k: {a: f"axis{a}" for a in each} for k, each in axes.items()}}
    options |= {"input_names": list(small), "opset_version": opset, "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, tuple(small.values()), path, dynamo=dynamo, **options)
    return [{key: x.numpy() for key, x in each.items()} for each in (small, large)]
