"""Facts about this machine: how many threads to use, and the size of its L2 cache."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.errors import invalid
from primdnn.engine.jobs.affinity import cpu_count

MAX_THREADS: int = lib.MAX_THREADS


class ThreadCount(NamedTuple):
    """A number of threads, and where it came from."""

    threads: int
    source: str


def default_threads() -> ThreadCount:
    """The environment's count, or else the lesser of the affinity and the cgroup's quota."""
    ours = os.environ.get("PRIMDNN_NUM_THREADS", "").strip()
    if ours:
        if not 1 <= _whole_number(ours) <= MAX_THREADS:
            raise invalid("PRIMDNN_NUM_THREADS", ours, f"it must be from 1 to {MAX_THREADS}")
        return ThreadCount(int(ours), "PRIMDNN_NUM_THREADS")
    # This one belongs to other libraries too, so a value that means nothing here is passed over.
    outermost = _whole_number(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip())
    if outermost:
        return ThreadCount(min(outermost, MAX_THREADS), "OMP_NUM_THREADS")
    cpus = min(cpu_count(), MAX_THREADS)
    quota = min(cgroup_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")), default=cpus)
    if quota < cpus:
        return ThreadCount(max(1, quota), "cgroup quota")
    return ThreadCount(cpus, "CPU affinity")


def cgroup_quotas(membership: Path, mount: Path) -> Iterator[int]:
    """The quota, in whole CPUs, of each v1 or v2 cgroup of this process and each ancestor."""
    for line in _read(membership).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        relative = Path(group.lstrip("/"))
        for root in {mount / controllers, mount / "cpu"} if controllers else {mount}:
            for folder in (relative, *relative.parents):
                names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
                words = " ".join(_read(root / folder / name) for name in names).split()
                if len(words) == 2 and all(map(_whole_number, words)):
                    yield int(words[0]) // int(words[1])


@cache
def l2_bytes() -> int:
    """The size of the second-level cache, or a common size where it is not published."""
    nbytes: int = lib.primdnn_l2_bytes()
    for index in range(4):
        folder = Path(f"/sys/devices/system/cpu/cpu0/cache/index{index}")
        if _read(folder / "level") == "2" and _read(folder / "type") != "Instruction":
            nbytes = nbytes or _whole_number(_read(folder / "size").removesuffix("K")) << 10
    return max(256 << 10, min(nbytes or 512 << 10, 2 << 20))


def _whole_number(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else 0


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
