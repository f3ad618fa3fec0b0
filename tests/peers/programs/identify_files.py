"""Magika tells the types of files from their contents."""

from pathlib import Path

import numpy as np
from magika import Magika

NAMES = ("setup.py", "README.md", "Makefile", "pyproject.toml", "docs/speed.svg")


def result():
    found = Magika().identify_paths([Path(name) for name in NAMES])
    return [str(each.output.label) for each in found], np.array([each.score for each in found])
