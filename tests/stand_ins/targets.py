"""Builds the driver for each stand-in."""

import shlex
import subprocess
from pathlib import Path

from primdnn.cdefs import build, lib

HERE = Path(__file__).parent
FOLDER = HERE.parents[1] / "build" / "stand-ins"
HAS_AVX2 = bool(lib.primdnn_cpu_has(b"avx2"))


def _link(folder, objects, compiler):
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
    if HAS_AVX2:
        flags += f" {build.AVX2}"
    isas = [i._replace(flags=flags, features="") for i in build.ISAS if i.name.startswith("avx512")]
    # Some tests name this one.
    isas = [build.Isa("generic", flags="-DUNROLL= -O1"), *_avx2_vnni() * HAS_AVX2, *isas]
    folder = FOLDER / "simde"
    objects = [o for o in build.compile_all(folder, isas, "clang") if o.parent.name != "avx2"]
    return [_link(folder, objects + _built_for_avx2() * HAS_AVX2, "clang")]


def _avx2_vnni():
    """Its own kernels, after an `avx2` that compiles nothing: `make build` has done that."""
    base, vnni = (isa for isa in build.ISAS if isa.name.startswith("avx2"))
    flags = f"{build.AVX2} -include {HERE / 'avx_vnni.h'} -DUNROLL= -O1"
    return [base._replace(only="nothing"), vnni._replace(flags=flags, features="")]


def _built_for_avx2():
    names = [f"{c.parent.name}_{c.stem}.o" for c in sorted((build.ROOT / "kernels").rglob("*.c"))]
    objects = [FOLDER.parent / "objects" / "avx2" / name for name in (*names, "avx2_table.o")]
    return [path for path in objects if path.exists()]


def _arm(cpu):
    isas = [isa for isa in build.ISAS if isa.machine in ("", "aarch64")]
    folder, compiler = FOLDER / "arm", "aarch64-linux-gnu-gcc"
    objects = build.compile_all(folder, isas, compiler)
    return ["qemu-aarch64", "-cpu", cpu, _link(folder, objects, compiler)]


# What builds each one and returns its command, and the instruction sets that it stands in for.
TARGETS = {
    "avx512": (_simde, (*("avx2_vnni",) * HAS_AVX2, "avx512", "avx512_vnni", "avx512_bf16")),
    "arm": (lambda: _arm("cortex-a53"), ("generic", "neon")),
    "arm_dot": (lambda: _arm("neoverse-n1"), ("neon",)),
}
