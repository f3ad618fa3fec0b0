"""Simulate the ONNX models and decoding on more cores than this machine has.

    python -m perf.simulate [--only resnet50,decode] [--cores 8,16,64] [--steps 5]

Each model is planned for that many threads, and its items are timed on one. They are then dealt out
as the pool would deal them. Memory bandwidth and the traffic between caches are not modelled.
"""

import argparse
import ctypes
import heapq
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np

import generate
import primdnn as dnn
from primdnn.cdefs import ffi, lib
from primdnn.engine.jobs.program import Job
from primdnn.engine.runtime.runner import Runner
from primdnn.engine.runtime.schedule import Schedule
from primdnn.engine.tensor.memory import address_of

from . import decode_files
from .onnx_feeds import SIZES, feeds
from .onnx_files import onnx_file

CDEFS = Path(__file__).parents[1] / "cdefs"
# Each item's time is its least in this many calls.
CALLS = 4
WORKLOADS = [*SIZES, "prompt", "decode"]


def barrier_seconds(threads: int) -> float:
    """The assumed cost of starting and ending a job. Each thread writes one shared word twice."""
    return 0 if threads == 1 else 0.5e-6 + 0.1e-6 * threads


def job_seconds(items: Sequence[float], threads: int) -> float:
    """Each thread runs its own share from the front, and then the others' from the back."""
    if threads == 1:
        return sum(items)
    shares = [list(share) for share in np.array_split(items, threads)]
    clocks, end = [(0.0, thread) for thread in range(threads)], 0.0
    for _ in items:
        now, thread = heapq.heappop(clocks)
        owner = next(t % threads for t in range(thread, thread + threads) if shares[t % threads])
        now += shares[owner].pop(0 if owner == thread else -1)
        end = max(end, now)
        heapq.heappush(clocks, (now, thread))
    return end + barrier_seconds(threads)


@cache
def _timer() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "item_times.so"), Path(__file__).with_name("item_times.c")
        flags = ["-O2", "-shared", "-fPIC", f"-I{CDEFS}", f"-I{CDEFS / 'include'}"]
        subprocess.run(
            [*os.environ.get("CC", "cc").split(), *flags, source, "-o", library], check=True
        )
        address = ctypes.cast(ctypes.CDLL(str(library)).time_items, ctypes.c_void_p).value
    return ffi.cast("int (*)(uintptr_t, struct step *, int64_t, uintptr_t *, double *)", address)


def timed_items(call: Callable[[], object]) -> tuple[list[Job], Any]:
    """The jobs of one call, and the seconds of each item. The last entry is Python's time."""
    jobs: list[Job] = []
    parts: list[Any] = []
    timer, inside = _timer(), 0.0

    def run(runner: Runner, schedule: Schedule, bases: Any, *_: Any, first: int = 0) -> None:
        nonlocal inside
        start, count = perf_counter(), len(jobs)
        jobs.extend(job for operation in schedule.operations for job in operation.program.jobs)
        parts.append(np.zeros(sum(job.items * job.rounds for job in jobs[count:])))
        steps, seconds = len(schedule.operations), ffi.from_buffer("double[]", parts[-1])
        if first or schedule.scratch_bytes > runner.arena_bytes:
            raise RuntimeError("the call must have run before")
        if timer(address_of(runner.arena), schedule.native, steps, bases, seconds):
            raise RuntimeError("a step has reported a fault")
        inside += perf_counter() - start

    with patch.object(Runner, "run", run):
        start = perf_counter()
        call()
        python = perf_counter() - start - inside
    return jobs, np.concatenate([*parts, [python]])


def workload(name: str, cores: int) -> Callable[[], object]:
    """One call of a model that is planned for this many threads."""
    engine = dnn.Engine(threads=cores)
    if name in SIZES:
        model, inputs = dnn.onnx.load(onnx_file(name), engine=engine), feeds(name, SIZES[name])
        return lambda: model(**inputs)
    decoder = generate.load("int4", capacity=decode_files.CAPACITY, engine=engine)
    tokens = decode_files.tokens()[: decode_files.PROMPT]
    decoder(tokens)

    def call() -> None:
        decoder.length = 0 if name == "prompt" else len(tokens)
        decoder(tokens if name == "prompt" else tokens[:1])

    return call


def measured(name: str, counts: Sequence[int]) -> list[tuple[list[Job], Any]]:
    """`timed_items` for each thread count. They take turns, since the machine's speed swings."""
    calls = [workload(name, cores) for cores in counts]
    for call in 2 * calls:
        call()
    rounds = [[timed_items(call) for call in calls] for _ in range(CALLS)]
    return [(each[0][0], np.min([s for _, s in each], 0)) for each in zip(*rounds, strict=True)]


def simulated(jobs: list[Job], seconds: Any, cores: int) -> tuple[float, dict[str, float]]:
    """The seconds of a call, and those that each kernel takes beyond a perfect split."""
    total, lost = float(seconds[-1]), defaultdict(float, python=seconds[-1])
    for job in jobs:
        for _ in range(job.rounds):
            items, seconds = seconds[: job.items].tolist(), seconds[job.items :]
            time = job_seconds(items, min(job.threads, cores))
            total += time
            lost[job.name] += time - sum(items) / cores
    return total, lost


def main() -> None:
    """A line for each model, with its milliseconds and its speed-up over one core."""
    parser = argparse.ArgumentParser(description="Simulate whole models on many cores.")
    parser.add_argument("--only", default=",".join(WORKLOADS), help="default: %(default)s")
    parser.add_argument("--cores", default="8,16,64", help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=0, help="list this many kernels that starve")
    args = parser.parse_args()
    if unknown := set(args.only.split(",")) - set(WORKLOADS):
        parser.error(f"--only has {', '.join(unknown)}, but it takes {', '.join(WORKLOADS)}")
    if not all(each.isdigit() and int(each) for each in args.cores.split(",")):
        parser.error(f"--cores is {args.cores}, but it must list positive integers")
    # The pool would otherwise start every thread that the plans ask for.
    lib.primdnn_limit_threads(dnn.Engine().threads)
    counts = [1, *map(int, args.cores.split(","))]
    for name in args.only.split(","):
        plans = zip(measured(name, counts), counts, strict=True)
        (alone, _), *results = [simulated(*plan, cores) for plan, cores in plans]
        print(f"{name}: {1000 * alone:.3g} ms on 1 core")
        for cores, (seconds, lost) in zip(counts[1:], results, strict=True):
            worst = sorted(lost, key=lost.__getitem__, reverse=True)[: args.steps]
            notes = "".join(f"; {kernel} {lost[kernel] / seconds:.0%}" for kernel in worst)
            print(f"{cores:6}: {1000 * seconds:.3g} ms, {alone / seconds:.1f}x{notes}", flush=True)


if __name__ == "__main__":
    main()
