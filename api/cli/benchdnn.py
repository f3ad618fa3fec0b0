"""benchdnn's options and batch files: a stream of words in, problems out."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from .options import (
    GLOBAL,
    IGNORED,
    OPTIONS,
    SETTINGS,
    SETTINGS_FOR_ALL,
    UNSUPPORTED,
    check_value,
    make_problem,
    types_of_cfg,
)
from .problem import InputError, Problem, quote
from .textfile import read_lines

__all__ = ["OPTIONS", "read_problems"]

MAX_FILE_BYTES = 16 << 20
MAX_NESTING = 32
MAX_WORDS = 1_000_000
MAX_PROBLEMS = 200_000

_WORD = re.compile(r'#.*|(?:"[^"]*"|[^\s#])+')


def read_problems(kind: str, words: Iterable[str], *, default_batch: int = 2) -> list[Problem]:
    """The problems that a benchdnn command line names.

    An option holds until it is given again or `--reset`, and a list such as `--dt=f32,bf16`
    gives each problem once per value. Options after the last problem apply to all of them.
    """
    words = list(_with_values(kind, words))
    end = len(words)
    while end and words[end - 1].startswith("-") and not words[end - 1].startswith("--batch="):
        end -= 1
    earlier = {word.partition("=")[0] for word in words[:end]}
    for word in words[end:]:
        if word == "--reset" or earlier & {word.partition("=")[0], "--reset"}:
            raise InputError(f"{quote(word)} has no problem after it to apply to")
    reader = _Reader(kind, default_batch)
    for word in words[end:] + words[:end]:
        reader.read(word, (), "")
    return reader.problems


def _with_values(kind: str, words: Iterable[str]) -> Iterator[str]:
    """Joins `--mb 1` into `--mb=1`."""
    rest = iter(words)
    names = {f"--{name}" for name in ("batch", "cfg", *OPTIONS[kind], *SETTINGS)}
    for word in rest:
        if word not in names:
            yield word
        elif (value := next(rest, "-")).startswith("-"):
            raise InputError(f"{word} needs a value")
        else:
            yield f"{word}={value}"


class _Reader:
    def __init__(self, kind: str, default_batch: int) -> None:
        self.kind = kind
        self.default_batch = default_batch
        self.options: dict[str, list[str]] = {}
        self.problems: list[Problem] = []
        self.words = 0

    def read(self, word: str, open_files: tuple[Path, ...], origin: str) -> None:
        self.words += 1
        if self.words > MAX_WORDS:
            raise InputError(f"more than the limit of {MAX_WORDS} words in all")
        option, equals, value = word.partition("=")
        if not word.startswith("-"):
            self._add_problem(word, origin)
        elif word == "--reset":
            self.options = {name: v for name, v in self.options.items() if name in GLOBAL}
        elif option == "--batch" and value:
            self._read_file(Path(value), open_files)
        elif word != f"--{self.kind}" and not re.fullmatch("-v[0-9]*", word):
            name = option[2:].replace("_", "-") if equals and option.startswith("--") else ""
            self._set_option(word, name, value.strip('"'))

    def _set_option(self, word: str, name: str, value: str) -> None:
        if name == "cfg":
            name, values = "dt", [types_of_cfg(cfg) for cfg in value.split(",")]
        elif name in (*SETTINGS, *SETTINGS_FOR_ALL):
            values = [value]
        elif name in OPTIONS[self.kind] or name in UNSUPPORTED:
            values = value.split(",")
        elif name in IGNORED:
            return
        else:
            known = ", ".join(f"--{option}=" for option in ("batch", *OPTIONS[self.kind]))
            raise InputError(f"{self.kind} has no option {quote(word)}; it takes {known}, --reset")
        for each in values:
            check_value(self.kind, name, each)
        self.options[name] = values

    def _add_problem(self, word: str, origin: str) -> None:
        if not re.search(self.options.get("match", [""])[0], word):
            return
        if len(self.problems) + math.prod(map(len, self.options.values())) > MAX_PROBLEMS:
            raise InputError(f"more than the limit of {MAX_PROBLEMS} problems")
        for choices in itertools.product(*self.options.values()):
            options = {name: v for name, v in zip(self.options, choices, strict=True) if v}
            try:
                problem = make_problem(self.kind, word, options, self.default_batch)
            except InputError as error:
                raise InputError(f"problem {quote(word)}: {error}") from None
            self.problems.append(replace(problem, origin=origin))

    def _read_file(self, path: Path, open_files: tuple[Path, ...]) -> None:
        """A name is looked up beside the files that led to it, and then in the current folder."""
        places = [parent.parent / path for parent in reversed(open_files)]
        try:
            path = next((place for place in places if place.exists()), path)
            if any(path.resolve() == parent.resolve() for parent in open_files):
                raise InputError(f"batch file {path} includes itself")
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"batch file {quote(str(path))}: {error}") from None
        if len(open_files) >= MAX_NESTING:
            raise InputError(f"batch files nest deeper than the limit of {MAX_NESTING}")
        for number, word in _words(path):
            origin = f"{path}:{number}: "
            try:
                self.read(word, (*open_files, path), origin)
            except InputError as error:
                raise InputError(f"{origin}{error}") from None


def _words(path: Path) -> list[tuple[int, str]]:
    """A batch file's words with their line numbers. A backslash joins the words around it."""
    words: list[tuple[int, list[str]]] = []
    backslash, number = "", 0
    for number, line in enumerate(read_lines(path, MAX_FILE_BYTES), 1):
        for match in _WORD.finditer(line):
            word = match[0]
            if word.startswith("#"):
                break
            if word == "\\":
                backslash = backslash or "apart"
                continue
            text = word.removesuffix("\\")
            if backslash == "attached" or (backslash and words and _continues(words[-1][1], text)):
                words[-1][1].append(text)
            elif len(words) < MAX_WORDS:
                words.append((number, [text]))
            else:
                raise InputError(f"{path}: more than the limit of {MAX_WORDS} words")
            backslash = "attached" if text != word else ""
    if backslash == "attached":
        raise InputError(f"{path}:{number}: the file ends after a continuation backslash")
    return [(number, "".join(parts)) for number, parts in words]


def _continues(parts: list[str], word: str) -> bool:
    """Whether a word after a lone backslash belongs to the one before.

    A new option never does, and a problem does not continue an option that is complete.
    """
    if not parts[0].startswith("-"):
        return not word.startswith("-")
    return not word.startswith("--") and (parts[-1][-1] in ",+:=" or word[0] in ",+:")
