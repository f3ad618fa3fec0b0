"""The manual is true: its code runs, and it covers every public name."""

import inspect
import re
import shlex
from pathlib import Path

import pytest

import primdnn as dnn
from primdnn.cli.main import main
from tests.api.small_model import small_model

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
    for module in (dnn, dnn.functional, dnn.quantized, dnn.onnx):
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


def test_the_onnx_blocks_run_on_a_file(tmp_path, monkeypatch):
    """A block that is marked `py` needs the reader's own model and input."""
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(small_model())
    for page, result in (("README.md", "y"), ("docs/migration.md", "outputs")):
        names = {"x": [[1, 1, 1]]}
        exec(re.search(r"(?ms)^```py\n(.*?)^```", (ROOT / page).read_text())[1], names)
        assert names[result][0].tolist() == [[1, 2, 3]]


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
    names = {
        name for module in (dnn, dnn.functional, dnn.quantized, dnn.onnx) for name in module.__all__
    }
    assert names - words == set()


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\(([^):]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_links_and_anchors():
    assert ROOT / "docs/api.md" in PAGES
    assert [(page.name, link) for page in PAGES for link in broken_links(page)] == []


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## A `title`?\n[a](#a-title) [b](page.md#a-title) [c](#absent) [d](gone.md)")
    assert list(broken_links(page)) == ["#absent", "gone.md"]


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\((docs/[^)#]+)", (ROOT / "README.md").read_text())
    assert {ROOT / name for name in linked} >= set(ROOT.glob("docs/*.md"))
