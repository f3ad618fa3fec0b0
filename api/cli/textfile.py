"""Reading a text file however it was saved."""

import codecs
import re
import sys
from pathlib import Path

from .problem import InputError

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


def read_lines(path: Path, max_bytes: int) -> list[str]:
    """The lines of a file, or of standard input for `-`, without their outer spaces."""
    try:
        if path == Path("-"):
            data = sys.stdin.buffer.read(max_bytes + 1)
        else:
            with path.open("rb") as file:
                data = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes >> 20} MiB")
    # Bytes that do not decode can only matter outside comments, names and other programs' output,
    # and there the parsers refuse them.
    text = data.decode(_encoding(data), errors="replace").replace("\ufeff", "")
    return [line.strip() for line in re.split(r"\r*\n|\r", text.rstrip("\x1a"))]


def _encoding(data: bytes) -> str:
    for encoding, marks in _MARKS.items():
        if data.startswith(marks):
            return encoding
    head = data[:256]
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) > len(head) // 4:
            return encoding
    return "utf-8"
