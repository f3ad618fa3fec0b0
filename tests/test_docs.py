"""The manual is true: its code runs, and it covers every public name."""

import inspect
import re
import shlex
from pathlib import Path

import pytest

import primdnn as dnn
from primdnn.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def run_blocks(page, *, with_torch):
    """Runs a page's Python blocks in order, as one program, and returns how many ran."""
    text, names, count = page.read_text(), {}, 0
    for block in re.finditer(r"(?ms)^```python\n(.*?)^```", text):
        if with_torch or "import torch" not in block[1]:
            padding = "\n" * text.count("\n", 0, block.start(1))
            exec(compile(padding + block[1], page, "exec"), names)
            count += 1
    return count


def public_names():
    for module in (dnn, dnn.functional, dnn.quantized):
        for name in module.__all__:
            value = getattr(module, name)
            yield name, value
            members = vars(value).items() if inspect.isclass(value) else ()
            for member, attribute in members:
                is_callable = inspect.isroutine(attribute) or isinstance(attribute, property)
                if is_callable and not member.startswith("_"):
                    yield member, getattr(value, member)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_python_blocks(page):
    assert run_blocks(page, with_torch=False)


def test_commands():
    lines = [
        line for page in PAGES for line in re.findall(r"(?m)^\$ primdnn (.*)", page.read_text())
    ]
    assert lines
    for line in lines:
        assert main(shlex.split(line)) == 0, line


def test_every_public_name_has_a_docstring():
    assert [name for name, value in public_names() if not value.__doc__] == []


def test_the_reference_has_every_public_name():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text()))
    names = {name for module in (dnn, dnn.functional, dnn.quantized) for name in module.__all__}
    assert names - words == set()


def test_links():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
