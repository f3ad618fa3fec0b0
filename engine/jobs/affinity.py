"""The CPUs that this process may use, even after an OpenMP runtime has bound a thread to one."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

from primdnn.cdefs import lib

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
_OPENMP_LIBRARY = re.compile(r"(?m) (/.*/lib[gi]?omp[^/\n]*\.so[^/\n]*)$")


def cpu_count() -> int:
    """How many CPUs the process may use."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return len(_cpus_before_binding() or os.sched_getaffinity(0))


def free_workers_from_binding() -> None:
    """Keeps the pool's workers from inheriting the one CPU of a bound thread."""
    if cpus := _cpus_before_binding():
        lib.primdnn_place_workers(list(cpus), len(cpus))


def _cpus_before_binding() -> set[int]:
    """Empty unless this thread is bound.

    With `OMP_PROC_BIND`, an OpenMP runtime divides the CPUs that it found at its start into
    *places*, and binds the thread that loaded it to the first. Together the places are those CPUs.
    """
    if not hasattr(os, "sched_getaffinity") or not any(map(os.environ.get, _BINDING_VARIABLES)):
        return set()
    own, places = os.sched_getaffinity(0), []
    with contextlib.suppress(OSError):
        for path in set(_OPENMP_LIBRARY.findall(os.fsdecode(Path("/proc/self/maps").read_bytes()))):
            with contextlib.suppress(OSError, AttributeError):
                places += _places(ctypes.CDLL(path, os.RTLD_NOLOAD | os.RTLD_LAZY))
    if os.sched_getaffinity(0) != own:  # LLVM's runtime binds a thread that merely asks
        os.sched_setaffinity(0, own)
    return own.union(*places) if own in places else set()


def _places(runtime: ctypes.CDLL) -> list[set[int]]:
    places = []
    for place in range(runtime.omp_get_num_places()):
        cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, cpus)
        places.append(set(cpus))
    return places
