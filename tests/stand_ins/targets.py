"""Builds the driver for each stand-in."""

import shlex
import subprocess
from pathlib import Path

from primdnn.cdefs import build, lib

HERE = Path(__file__).parent
FOLDER = HERE.parents[1] / "build" / "stand-ins"


def _link(folder, isas, compiler):
    objects = build.compile_all(folder, isas, compiler)
    driver = folder / "driver"
    sources = [HERE / "driver.c", *objects]
    if not driver.exists() or any(s.stat().st_mtime > driver.stat().st_mtime for s in sources):
        flags = [*build.FLAGS.split(), f"-I{build.ROOT / 'include'}", "-static", "-o", driver]
        subprocess.run([*shlex.split(compiler), *flags, *sources, "-lm"], check=True)
    return driver


def _simde():
    import simde_py

    # With nothing unrolled and little optimised, the build takes a fraction of the time.
    flags = f"-I{HERE / 'simde'} -isystem {simde_py.get_include()} -DUNROLL= -O1 -w"
    if lib.primdnn_cpu_has(b"avx2"):
        flags += f" {build.AVX2}"
    isas = [i._replace(flags=flags, features="") for i in build.ISAS if i.name.startswith("avx512")]
    # Some tests name this one.
    isas.insert(0, build.Isa("generic", flags="-DUNROLL= -O1"))
    return [_link(FOLDER / "simde", isas, "clang")]


def _arm(cpu):
    isas = [isa for isa in build.ISAS if isa.machine in ("", "aarch64")]
    return ["qemu-aarch64", "-cpu", cpu, _link(FOLDER / "arm", isas, "aarch64-linux-gnu-gcc")]


# What builds each one and returns its command, and the instruction sets that it stands in for.
TARGETS = {
    "avx512": (_simde, ("avx512", "avx512_vnni", "avx512_bf16")),
    "arm": (lambda: _arm("cortex-a53"), ("generic", "neon")),
    "arm_dot": (lambda: _arm("neoverse-n1"), ("neon",)),
}
