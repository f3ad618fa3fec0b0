"""Timing libraries side by side on a machine whose speed swings.

Each library lives in its own process. They take turns in short slices, and the others are
stopped meanwhile because idle thread pools spin. Only ratios of best times from one race count.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from primdnn.cli.problem import Problem

from .libraries import Settings, UnsupportedError

_ONEDNN_ISAS = {
    "generic": "SSE41",
    "avx2": "AVX2",
    "avx2_vnni": "AVX2_VNNI",
    "avx512": "AVX512_CORE",
    "avx512_vnni": "AVX512_CORE_VNNI",
    "avx512_bf16": "AVX512_CORE_BF16",
}


@dataclass(frozen=True)
class Pace:
    """How many slices each library gets per problem, and how long each is."""

    rounds: int
    seconds: float


QUICK, FULL = Pace(5, 0.015), Pace(12, 0.03)


@dataclass
class Timing:
    """What one library did with one problem."""

    impl: str = ""
    seconds: float | None = None
    skipped: str | None = None
    sample: Any = None


def _environment(library: str, settings: Settings) -> dict[str, str]:
    environment = {**os.environ, "OMP_NUM_THREADS": str(settings.threads)}
    environment["PRIMDNN_NUM_THREADS"] = str(settings.threads)
    if settings.isa:
        environment["PRIMDNN_MAX_ISA"] = settings.isa
    # NumPy's pool would spin beside another library's.
    environment["OPENBLAS_NUM_THREADS"] = str(settings.threads if library == "numpy" else 1)
    if settings.isa in _ONEDNN_ISAS:
        environment["ONEDNN_MAX_CPU_ISA"] = _ONEDNN_ISAS[settings.isa]
    if settings.isa in ("avx2", "avx2_vnni"):
        environment.update(ATEN_CPU_CAPABILITY="avx2", MKL_ENABLE_INSTRUCTIONS="AVX2")
    return environment


class Worker:
    """A library in its own process, which runs only while it is answering."""

    def __init__(self, library: str, settings: Settings) -> None:
        self.library = library
        self.connection, remote = multiprocessing.Pipe()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "perf.worker", str(remote.fileno())],
            pass_fds=[remote.fileno()],
            cwd=Path(__file__).parents[1],
            env=_environment(library, settings),
        )
        remote.close()
        self.version, self.missing = "", ""
        try:
            self.version = self.ask("start", library, settings)
        except UnsupportedError as error:
            self.missing = str(error)

    def ask(self, method: str, *args: Any) -> Any:
        """Call a method of the worker's `Server`."""
        if self.missing:
            raise UnsupportedError(self.missing)
        self.process.send_signal(signal.SIGCONT)
        try:
            self.connection.send((method, args))
            failure, value = self.connection.recv()
        except (EOFError, ConnectionError):
            raise RuntimeError(f"{self.library} died with status {self.process.wait()}") from None
        self.process.send_signal(signal.SIGSTOP)
        if failure:
            raise failure
        return value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


def race(entries: Sequence[tuple[Worker, Problem]], pace: Pace) -> list[Timing]:
    """Time each worker on its problem, in turns."""
    timings = []
    for worker, problem in entries:
        try:
            impl, sample = worker.ask("load", problem)
            timings.append(Timing(impl, sample=sample))
        except UnsupportedError as error:
            timings.append(Timing(skipped=str(error)))
    running = [(w, t) for (w, _), t in zip(entries, timings, strict=True) if not t.skipped]
    for _ in range(pace.rounds):
        for worker, timing in running:
            seconds = worker.ask("time", pace.seconds)
            timing.seconds = min(seconds, timing.seconds or seconds)
    return timings
