"""Compiles the runtime and the references once, and the kernels once per instruction set.

`CC` and `CFLAGS` are honoured. `PRIMDNN_WERROR=1` makes warnings fatal. `PRIMDNN_ISAS=generic,avx2`
builds only those instruction sets, for a quick trial.
"""

import os
import platform
import re
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent


class Isa(NamedTuple):
    """An instruction set: `simd/<name>.h`, and how to build and detect it.

    `features` are what `primdnn_cpu_has` must confirm. One that `extends` another builds only
    the kernel files that match `only`, and borrows the rest. One that is `optional` is left out
    by a compiler that does not know it.
    """

    name: str
    machine: str = ""
    flags: str = ""
    features: str = ""
    extends: str = ""
    only: str = ""
    optional: bool = False


AVX2 = "-mavx2 -mfma -mf16c"
AVX512 = f"{AVX2} -mavx512f -mavx512bw -mavx512dq -mavx512vl"
VNNI = f"{AVX512} -mavx512vnni"
BF16 = f"{VNNI} -mavx512bf16"

# From the least capable to the most.
ISAS = (
    Isa("generic"),
    Isa("avx2", "x86_64", AVX2, "avx2"),
    Isa("avx2_vnni", "x86_64", f"{AVX2} -mavxvnni", "avx2 avx_vnni", "avx2", "*_int8.c", True),
    Isa("avx512", "x86_64", AVX512, "avx2 avx512"),
    Isa("avx512_vnni", "x86_64", VNNI, "avx2 avx512 vnni", "avx512", "*_int8.c"),
    Isa("avx512_bf16", "x86_64", BF16, "avx2 avx512 vnni bf16", "avx512_vnni", "*_bf16.c"),
    Isa("neon", "aarch64"),
    Isa("neon_dot", "aarch64", "-march=armv8.2-a+dotprod", "dotprod", "neon", "*_int8.c"),
)

# Only an instruction set that multiplies bf16 natively builds these.
NATIVE_BF16 = "*_bf16.c"

# Contraction is off so that a vector body and its tail round alike; kernels ask for FMA by name.
FLAGS = (
    "-std=gnu11 -O2 -fPIC -fvisibility=hidden -pthread -ffp-contract=off -fno-math-errno"
    " -fno-strict-aliasing -Wall -Wextra"
)


# Without this, the speed of a register tile moves by 3% with where the linker puts it.
TILE_FLAGS = ("-falign-loops=32",)
# gcc allots registers loop by loop, and then moves and spills the sums of a tile that requantizes.
ONE_REGION, REQUANTIZING = "-fira-region=one", ("tile_int8.c", "tile_pairs.c", "groups_int8.c")


class Unit(NamedTuple):
    """One run of the compiler."""

    source: Path
    output: Path
    flags: tuple[str, ...] = ()


def host_isas() -> list[Isa]:
    """Those that this machine's architecture can build."""
    machine = {"arm64": "aarch64", "amd64": "x86_64"}.get(platform.machine(), platform.machine())
    asked = os.environ.get("PRIMDNN_ISAS", "").split(",")
    isas = [isa for isa in ISAS if isa.machine in ("", machine)]
    return [isa for isa in isas if isa.name in asked] or isas


def write_binding(folder: Path, module: str) -> Path:
    """Writes cffi's C source, from the headers in include/ less their `#` lines."""
    import cffi

    texts: dict[str, str] = {}

    def read(header: Path) -> None:
        text = header.read_text()
        for name in re.findall(r'#include "(.+)"', text):
            read(header.with_name(name))
        texts.setdefault(header.name, re.sub(r"(?m)^#.*$", "", text))

    for header in sorted((ROOT / "include").glob("*.h")):
        read(header)
    builder = cffi.FFI()
    builder.cdef("\n".join(texts.values()))
    builder.set_source(module, "\n".join(f'#include "{name}"' for name in texts))
    folder.mkdir(parents=True, exist_ok=True)
    builder.emit_c_code(str(folder / "binding.c"))
    return folder / "binding.c"


def compile_all(
    folder: Path, isas: Sequence[Isa] | None = None, compiler: str | None = None
) -> list[Path]:
    """Compiles what is out of date, and returns every object file."""
    command = [
        *shlex.split(compiler or os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc"),
        *FLAGS.split(),
        *(["-Werror"] if os.environ.get("PRIMDNN_WERROR") == "1" else []),
        *(f"-I{ROOT / name}" for name in ("include", "simd", "")),
        *shlex.split(os.environ.get("CFLAGS", "")),
    ]
    units = list(_units(folder, buildable(command, host_isas() if isas is None else isas)))
    if not _try_flags(command, ["-Werror", ONE_REGION]).returncode:
        units = [
            unit._replace(flags=(*unit.flags, ONE_REGION))
            if unit.source.name in REQUANTIZING
            else unit
            for unit in units
        ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda unit: _compile(command, unit), units))
    return [unit.output for unit in units]


def buildable(command: list[str], isas: Sequence[Isa]) -> list[Isa]:
    """Those that the compiler knows. One that is missing or too old gets one line of error."""
    known = []
    for isa in isas:
        result = _try_flags(command, isa.flags.split())
        complaint = result.stderr.strip().partition("\n")[0]
        if not result.returncode:
            known.append(isa)
        elif isa.optional:
            print(f"note: building without {isa.name}: {complaint}", file=sys.stderr)
        else:
            raise SystemExit(
                f"error: primdnn needs gcc 10, clang 9 or later to build its {isa.name} kernels; "
                f"set CC to one. This compiler said: {complaint}"
            )
    return known


def _try_flags(command: list[str], flags: list[str]) -> subprocess.CompletedProcess[str]:
    trial = [*command, *flags, "-E", "-x", "c", os.devnull]
    try:
        return subprocess.run(trial, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise SystemExit(f"error: primdnn needs a C compiler: {error}") from None


def _units(folder: Path, isas: Sequence[Isa]) -> Iterator[Unit]:
    for isa in isas:
        sources = [
            path
            for path in sorted((ROOT / "kernels").rglob(isa.only or "*.c"))
            if isa.only or not path.match(NATIVE_BF16)
        ]
        flags = (
            *isa.flags.split(),
            f"-DISA={isa.name}",
            f"-DISA_BASE={_base(isa, isas).name}",
            f'-DISA_HEADER="{isa.name}.h"',
        )
        yield from _table_units(folder / isa.name, isa, sources, flags)
    references = sorted((ROOT / "reference").glob("*.c"))
    yield from _table_units(folder / "any", Isa("any"), references, ("-DISA=any",))

    tables = [f"table_{name}" for name in ("any", *(isa.name for isa in isas))]
    index = _write(
        folder / "tables.c",
        '#include "runtime.h"\n'
        + "".join(f"extern const struct kernel_table {table};\n" for table in tables)
        + "const struct kernel_table *const *primdnn_tables(void) {\n"
        + "static const struct kernel_table *const tables[] = {"
        + "".join(f"&{table}, " for table in tables)
        + "0};\nreturn tables;\n}\n",
    )
    for source in (index, *sorted((ROOT / "runtime").glob("*.c"))):
        yield Unit(source, folder / f"{source.stem}.o")


def _base(isa: Isa, isas: Sequence[Isa]) -> Isa:
    return _base(next(i for i in isas if i.name == isa.extends), isas) if isa.extends else isa


def _table_units(
    folder: Path, isa: Isa, sources: list[Path], flags: tuple[str, ...]
) -> Iterator[Unit]:
    """The sources, and the function table of every `KERNEL` that they define."""
    kernels = [
        found
        for source in sources
        for found in re.findall(r"(?m)^KERNEL\((\w+),\s*(\w+)\)", source.read_text())
    ]
    header, shape = ("kernel.h", "{0}") if isa.name == "any" else ("simd.h", "ISA_SHAPE")
    table = _write(
        folder / "table.c",
        f'#include "{header}"\n'
        + "".join(f"kernel_fn ISA_NAME({name});\n" for name, _ in kernels)
        + "static const struct kernel kernels[] = {\n"
        + "".join(f'{{"{name}", "{params}", ISA_NAME({name})}},\n' for name, params in kernels)
        + "{0}};\nconst struct kernel_table ISA_NAME(table) = "
        + f'{{"{isa.name}", "{isa.features}", "{isa.extends}", {shape}, kernels}};\n',
    )
    for source in (*sources, table):
        own = TILE_FLAGS if source.match("tile_*.c") else ()
        yield Unit(source, folder / f"{source.parent.name}_{source.stem}.o", flags + own)


def _write(path: Path, text: str) -> Path:
    """Leaves an unchanged file alone, so that its object stays up to date."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return path


def _compile(common: list[str], unit: Unit) -> None:
    command = [*common, *unit.flags, "-MMD", "-c", str(unit.source), "-o", str(unit.output)]
    stamp = unit.output.with_suffix(".command")
    if stamp.exists() and stamp.read_text() == shlex.join(command) and _is_fresh(unit.output):
        return
    stamp.unlink(missing_ok=True)
    subprocess.run(command, check=True)
    stamp.write_text(shlex.join(command))


def _is_fresh(output: Path) -> bool:
    try:
        rule = output.with_suffix(".d").read_text().replace("\\\n", " ")
        inputs = shlex.split(rule.partition(": ")[2])
        return all(Path(name).stat().st_mtime <= output.stat().st_mtime for name in inputs)
    except (OSError, ValueError):
        return False
