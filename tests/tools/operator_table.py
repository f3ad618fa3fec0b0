"""Writes docs/onnx-operators.md from the registry: `python -m tests.tools.operator_table`."""

from collections import defaultdict
from pathlib import Path

from primdnn.graph.frontends.onnx.importer import CONTROL_FLOW
from primdnn.graph.frontends.onnx.registry import OPERATORS

PAGE = Path(__file__).parents[2] / "docs/onnx-operators.md"
INTRODUCTION = """\
# ONNX operators

These operators run on primdnn's own kernels, in opset 7 and later. Their tensors may be float32,
float16, bfloat16, int64, int32, int8, uint8 or bool, as far as the primitives take that type.
Local functions are expanded first.

Any other node of ONNX's own domains runs on `onnx.reference`, which is slow. So does a listed
operator with another type, such as float64 or a string, or with a rare option, such as an
antialiased `Resize`. The model then warns once, and `model.explain` gives each node's reason.
`Engine(allow_reference=False)` makes it an error. A node that the reference would get wrong, such
as an `LSTM` with `clip`, raises `UnimplementedError`.

`python -m tests.tools.operator_table` writes this page from the code.
"""
FAMILIES = {"bert": "transformer blocks", "microsoft": "fused and quantized"}


def page():
    families = defaultdict(lambda: defaultdict(set))
    families[""]["control flow"].update(CONTROL_FLOW)
    families[""]["generators"].add("Constant")
    for (domain, name), (latest, *_) in OPERATORS.items():
        module = latest.function.__module__.rpartition(".")[2]
        families[domain][FAMILIES.get(module, module.replace("_", " "))].add(name)
    lines = [INTRODUCTION]
    for domain, names in sorted(families.items()):
        lines += [f"## Domain `{domain or 'ai.onnx'}`\n", "| Family | Operators |", "|---|---|"]
        lines += [f"| {f.capitalize()} | {', '.join(sorted(names[f]))} |" for f in sorted(names)]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
