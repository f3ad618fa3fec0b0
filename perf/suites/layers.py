"""Recurrent layers, attention's backward pass, and the rarer layers of image networks."""

from primdnn.cli.problem import Problem, Tensor
from primdnn.primitives.rnn.descriptor import GATES

from .suite import Suite

_PEERS = ("onednn", "pytorch")
_FLOOR = 0.7
# (T, N, IC, H), and the direction.
_RECURRENT = (
    ((100, 1, 256, 256), "forward"),
    ((50, 32, 512, 512), "forward"),
    ((1, 1, 128, 128), "forward"),
    ((200, 4, 80, 320), "both"),
)
_IMAGE = (4, 96, 55, 55)


def _rnn(algorithm: str, sizes: tuple[int, ...], direction: str, prop_kind: str) -> Problem:
    steps, batch, channels, units = sizes
    rows = (2 if direction == "both" else 1, GATES[algorithm] * units)
    states = ("state", "cell") if algorithm == "lstm" else ("state",)
    tensors = {
        "src": Tensor((steps, batch, channels)),
        "weights": Tensor((*rows, channels), layout="any"),
        "weights_state": Tensor((*rows, units), layout="any"),
        **dict.fromkeys(("bias", "bias_state"), Tensor(rows)),
        **dict.fromkeys(states, Tensor((rows[0], batch, units))),
        "dst": Tensor((steps, batch, rows[0] * units)),
    }
    options = {"algorithm": algorithm, "direction": direction, "prop_kind": prop_kind}
    return Problem(
        "rnn", f"{'x'.join(map(str, sizes))} {direction}", tensors, options, name=algorithm
    )


def _rnns(prop_kind: str) -> list[Problem]:
    return [_rnn(cell, *case, prop_kind) for cell in ("lstm", "gru") for case in _RECURRENT]


def _attention_backward(length: int) -> Problem:
    tensors = dict.fromkeys(("query", "key", "value", "dst"), Tensor((1, 12, length, 64)))
    return Problem("attention", f"1x12x{length}x64", tensors, {"prop_kind": "backward"})


def _image_extras(layout: str) -> list[Problem]:
    image, text = Tensor(_IMAGE, layout=layout), f"4x96x55x55 {layout}"
    same = {"src": image, "dst": image}
    doubled = {"src": image, "dst": Tensor((*_IMAGE[:2], 110, 110), layout=layout)}
    slopes = {"src": image, "weights": Tensor((1, _IMAGE[1], 1, 1)), "dst": image}
    cubic = {"algorithm": "cubic", "output_size": 110}
    return [
        Problem("lrn", text, same, {"size": 5}, name="lrn"),
        Problem("prelu", text, slopes, name="prelu"),
        Problem("shuffle", text, same, {"groups": 3}, name="shuffle"),
        Problem("resampling", text, doubled, cubic, name="cubic"),
    ]


SUITES = {
    "rnn": Suite("Recurrent layers", _rnns("forward_inference"), 1.2, _FLOOR, peers=_PEERS),
    "rnn-backward": Suite(
        "Recurrent layers, backward", _rnns("backward"), 1.0, _FLOOR, peers=_PEERS
    ),
    "attention-backward": Suite(
        "Attention, backward",
        [_attention_backward(128 << i) for i in range(6)],
        1.1,
        _FLOOR,
        peers=("pytorch",),
    ),
    "image-extras": Suite(
        "LRN, PReLU, shuffle and cubic",
        [*_image_extras("abcd"), *_image_extras("acdb")],
        1.5,
        _FLOOR,
        peers=_PEERS,
    ),
}
