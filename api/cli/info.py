"""`primdnn info`: what this installation runs on, and what it has."""

import argparse
import contextlib
import json
import platform
from pathlib import Path

import primdnn as dnn
from primdnn.engine.jobs.cpu import default_threads
from primdnn.engine.pickles import load_descriptors

from .table import format_table


def _cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text(errors="replace").splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _implementations() -> dict[str, list[str]]:
    return {
        descriptor.kind: list(dict.fromkeys(impl.name for impl in descriptor.implementations))
        for descriptor in load_descriptors()
    }


def run(args: argparse.Namespace, engine: dnn.Engine) -> int:
    """Print the version, the CPU, the threads and the implementations."""
    source = "--threads" if args.threads else default_threads().source
    implementations = _implementations()
    if args.json:
        facts = {
            "version": dnn.__version__,
            "cpu": _cpu_name(),
            "isas": dnn.Engine.isas(),
            "isa": engine.isa,
            "threads": engine.threads,
            "threads_source": source,
            "implementations": implementations,
        }
        print(json.dumps(facts, indent=1))
        return 0
    rows = [
        ["primdnn", dnn.__version__],
        ["CPU", f"{_cpu_name()} ({platform.machine()})"],
        ["instruction sets", f"{', '.join(dnn.Engine.isas())} (using {engine.isa})"],
        ["threads", f"{engine.threads} (from {source})"],
        ["", ""],
        ["primitive", "implementations"],
        *([kind, ", ".join(names)] for kind, names in implementations.items()),
    ]
    print(format_table(rows, "<<"))
    return 0
