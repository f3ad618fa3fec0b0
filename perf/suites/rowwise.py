"""The cheap layers of a transformer."""

from primdnn.cli.problem import Problem, Tensor

from .suite import Suite

_SHAPES = ((1536, 128), (512, 768), (64, 30522), (3000, 197))


def _on_matrix(rows: int, columns: int) -> list[Problem]:
    text, matrix = f"{rows}x{columns}", Tensor((rows, columns))
    unary = {"src": matrix, "dst": matrix}
    broadcast = {"src0": matrix, "src1": Tensor((1, columns)), "dst": matrix}
    return [
        Problem("softmax", text, unary, name="softmax"),
        Problem("layer_norm", text, unary, name="layer_norm"),
        Problem("eltwise", text, unary, {"algorithm": "gelu_erf"}, name="gelu_erf"),
        Problem("eltwise", text, unary, {"algorithm": "tanh"}, name="tanh"),
        Problem("binary", text, broadcast, {"algorithm": "add"}, name="add"),
    ]


SUITES = {"rowwise": Suite("Row-wise", [p for shape in _SHAPES for p in _on_matrix(*shape)], 1.1)}
