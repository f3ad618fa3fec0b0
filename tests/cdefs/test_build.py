"""The build on machines other than this one."""

import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from primdnn.cdefs import build

SYSCTL = """
#include <string.h>
static int sysctlbyname(const char *name, void *value, size_t *size, void *new, size_t new_size)
{
    int found = !strcmp(name, "hw.optional.arm.FEAT_DotProd") ? 1
              : !strcmp(name, "hw.perflevel0.cpusperl2")      ? 4
              : !strcmp(name, "hw.perflevel0.l2cachesize")    ? 12 << 20 : 0;
    memcpy(value, &found, *size = sizeof found);
    return found && !new && !new_size ? 0 : -1;
}
"""
MAIN = """
#include "runtime/cpu.c"
int main(void)
{
    return !primdnn_cpu_has("dotprod") || primdnn_cpu_has("avx2") || primdnn_l2_bytes() != 3 << 20;
}
"""


def test_an_old_or_missing_compiler_gets_one_line(tmp_path):
    old = tmp_path / "gcc-9"
    old.write_text('#!/bin/sh\ncase "$*" in *avx512bf16*) echo "no bf16" >&2; exit 1; esac\n')
    old.chmod(0o755)
    for compiler, cause in ((old, "gcc 10.*no bf16"), (tmp_path / "absent", "needs a C compiler")):
        with pytest.raises(SystemExit, match=cause) as stop:
            build.compile_all(tmp_path, build.ISAS, str(compiler))
        assert "\n" not in str(stop.value)


def test_a_compiler_without_avx_vnni_builds_the_rest(tmp_path, capsys):
    old = tmp_path / "gcc-10"
    old.write_text('#!/bin/sh\ncase "$*" in *avxvnni*) echo "unknown flag" >&2; exit 1; esac\n')
    old.chmod(0o755)
    objects = build.compile_all(tmp_path, build.ISAS, str(old))
    left_out = {isa.name for isa in build.ISAS} - {path.parent.name for path in objects}
    assert left_out == {"avx2_vnni"}
    assert "avx2_vnni" not in (tmp_path / "tables.c").read_text()
    assert "without avx2_vnni: unknown flag" in capsys.readouterr().err


def test_free_threaded_python_gets_one_line(monkeypatch):
    pytest.importorskip("setuptools")
    monkeypatch.setattr(sysconfig, "get_config_var", {"Py_GIL_DISABLED": 1}.get)
    with pytest.raises(SystemExit, match="free-threaded"):
        runpy.run_path(str(Path(__file__).parents[2] / "setup.py"))


@pytest.mark.skipif(
    sys.platform != "linux"
    or not all(map(shutil.which, ("aarch64-linux-gnu-gcc", "qemu-aarch64"))),
    reason="needs a compiler and an emulator for Arm",
)
def test_apple_silicon_is_asked_through_sysctl(tmp_path):
    (tmp_path / "sys").mkdir()
    (tmp_path / "sys/sysctl.h").write_text(SYSCTL)
    (tmp_path / "main.c").write_text(MAIN)
    root = Path(__file__).parents[2] / "cdefs"
    flags = ["-D__APPLE__", "-static", "-Wall", "-Werror", "-I.", f"-I{root}", f"-I{root}/include"]
    plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    for command in (["aarch64-linux-gnu-gcc", *flags, "main.c"], ["qemu-aarch64", "a.out"]):
        subprocess.run(command, cwd=tmp_path, env=plain, check=True)
