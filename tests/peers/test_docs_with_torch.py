"""The manual's blocks that need PyTorch."""

import pytest

from tests.test_docs import PAGES, run_blocks


@pytest.mark.parametrize("page", [page for page in PAGES if "import torch" in page.read_text()])
def test_python_blocks(page):
    assert run_blocks(page, with_torch=True)
