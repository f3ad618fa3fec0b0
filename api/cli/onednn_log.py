"""Collecting the executions in a verbose log, from MKL-DNN 0.x to oneDNN 3.x and our own."""

import contextlib
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from .log_problems import Line, read_problem
from .problem import InputError, Problem, parse_float, quote

# The marker need not start the line: a program's own output may lack its newline.
_MARKER = re.compile(r"(onednn|dnnl|mkldnn)_verbose\s*,")
_PREFIX = re.compile(r"\s*(?:v[01]\s*,\s*)?(?:[0-9.e+]+\s*,\s*)?(?:primitive\s*,)?")
_OTHER_EVENTS = ("info", "create", "common", "error", "warn", "debuginfo", "ukernel", "graph")
_ENGINES = ("cpu", "gpu")


@dataclass
class Tally:
    """The numbers of some lines, and the least and the sum of the seconds that they give."""

    lines: "array[int]" = field(default_factory=lambda: array("q"))
    best: float = math.inf
    total: float = 0.0

    def add(self, line: int, seconds: float) -> None:
        """Count one more line."""
        self.lines.append(line)
        self.best = min(self.best, seconds)
        self.total += seconds


@dataclass
class Execution:
    """A problem, and the lines that ran it."""

    primitive: str
    problem: Problem
    tally: Tally = field(default_factory=Tally)


@dataclass
class Log:
    """The distinct executions in order, the other lines by why they cannot run, and the machine."""

    executions: list[Execution] = field(default_factory=list)
    refused: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    settings: dict[str, str] = field(default_factory=dict)


def read_log(lines: Iterable[str]) -> Log:
    """Collect the executions. Other programs' output and oneDNN's other events are passed over."""
    reader = _Reader()
    for number, line in enumerate(lines, 1):
        if "_verbose" in line:
            _, *parts = _MARKER.split(line)
            for library, entry in zip(parts[::2], parts[1::2], strict=True):
                reader.read(library, _PREFIX.sub("", entry, count=1), number)
    return reader.log


class _Reader:
    def __init__(self) -> None:
        self.log = Log()
        # Most lines repeat an earlier one but for the time, and are not parsed again.
        self.by_text: dict[str, Tally] = {}
        self.by_problem: dict[Line, Tally] = {}

    def read(self, library: str, entry: str, number: int) -> None:
        event, seconds = entry.partition(",")[0].strip(), 0.0
        if event == "info":
            pairs = (part.strip().partition(":") for part in entry.split(","))
            self.log.settings.update({key: v for key, _, v in pairs if key in ("nthr", "isa")})
        is_graph = event == "graph" and entry.replace(" ", "").startswith("graph,exec,")
        if event.startswith((*_OTHER_EVENTS, "exec:check")) and not is_graph:
            return
        text, _, time = entry.rpartition(",")
        with contextlib.suppress(InputError):
            seconds = _seconds(time)
        try:
            if is_graph:
                raise InputError("a graph partition, which is not a primitive")
            if event.partition(":")[0] != "exec":
                raise InputError(f"unknown event {quote(event)}")
            if text not in self.by_text or not seconds:
                line = _fields(library, text)
                seconds = _seconds(time)
                self.by_text[text] = self._tally(line)
            tally = self.by_text[text]
        except InputError as error:
            tally = self.log.refused[str(error)]
        tally.add(number, seconds)

    def _tally(self, line: Line) -> Tally:
        # Only MKL-DNN 0.x's lines, which have no types, need the implementation's name.
        key = line._replace(impl="") if "::" in line.tensors else line
        if key not in self.by_problem:
            try:
                execution = Execution(line.primitive, read_problem(line))
                self.log.executions.append(execution)
                self.by_problem[key] = execution.tally
            except InputError as error:
                self.by_problem[key] = self.log.refused[str(error)]
        return self.by_problem[key]


def _seconds(time: str) -> float:
    seconds = parse_float(time.strip(), "the time") / 1e3
    if seconds < 0:
        raise InputError(f"the time {quote(time)} is negative")
    return seconds


def _fields(library: str, text: str) -> Line:
    """Read the fields before the time. Releases added them one by one, from 6 up to 9."""
    _, *fields = (part.strip() for part in text.split(","))
    count = len(fields) + 1
    if library != "onednn":
        if count == 6:
            fields.insert(1, "")  # the implementation
        if count in (6, 7) and not fields[0].startswith(_ENGINES):
            fields.insert(0, "cpu")
        if len(fields) == 7:
            fields.insert(5, "")  # the attributes
    if len(fields) != 8:
        raise InputError(f"an exec line has 9 fields after `exec`, and this has {count}")
    if fields[0].partition(":")[0] != "cpu":
        raise InputError(f"ran on {quote(fields[0])}, not on a CPU")
    return Line(*fields[1:])
