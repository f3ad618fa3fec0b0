"""Reading a text file however it was saved."""

import io
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .problem import InputError

MAX_LINE_LENGTH = 16 << 20


def read_lines(path: Path, max_length: float = math.inf) -> Iterator[str]:
    """The lines of a file, or of standard input for `-`, without their outer spaces.

    One line is held at a time. `max_length` is the most characters that the file may have.
    """
    try:
        source: Any = sys.stdin.buffer if path == Path("-") else io.FileIO(path)
        with io.BufferedReader(source) as file:
            # Bytes that do not decode can only matter outside comments, names and other programs'
            # output, and there the parsers refuse them.
            text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="replace")
            length = 0
            while line := text.readline(MAX_LINE_LENGTH + 1):
                length += len(line)
                if length > max_length:
                    raise InputError(f"larger than the limit of {max_length / 2**20:g} MiB")
                if len(line) > MAX_LINE_LENGTH:
                    raise InputError(f"a line is over the limit of {MAX_LINE_LENGTH >> 20} MiB")
                yield line.replace("\ufeff", "").rstrip("\x1a").strip()
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
