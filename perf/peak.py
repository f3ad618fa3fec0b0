"""Measure one core's peak f32 rate: independent multiply-adds that never touch memory.

python -m perf.peak
"""

import os
import runpy
import shlex
import subprocess
import tempfile
from pathlib import Path

import primdnn as dnn

CDEFS = Path(__file__).parent.parent / "cdefs"
SOURCE = r"""
#include "runtime/machine.h"
#include "simd.h"
#include <stdio.h>

int main(int argc, char **argv)
{
    enum { SUMS = 12, STEPS = 2000000 };
    vf32 sums[SUMS] = {0}, x = vf32_splat((float)(argc - 1));
    double best = 1e9;
    for (int round = 0; round < 50; round++) {
        double start = monotonic_seconds();
        for (int step = 0; step < STEPS; step++)
            UNROLLED_FOR (int i = 0; i < SUMS; i++) {
                ACCUMULATE(sums[i], x, x);
                PIN_VECTOR(sums[i]);
            }
        best = fmin(best, monotonic_seconds() - start);
    }
    printf("%.0f GFLOP/s a core\n", 2e-9 * STEPS * SUMS * VLEN / best);
}
"""


def main() -> None:
    """Build the loop for the engine's instruction set, and run it."""
    name = dnn.Engine().isa
    flags = next(i.flags for i in runpy.run_path(str(CDEFS / "build.py"))["ISAS"] if i.name == name)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "peak")
        command = [*shlex.split(os.environ.get("CC", "cc")), "-O2", *flags.split()]
        command.append(f'-DISA_HEADER="{name}.h"')
        command += [f"-I{CDEFS / part}" for part in ("", "include", "simd")]
        command += ["-xc", "-", "-o", str(program), "-lm"]
        subprocess.run(command, input=SOURCE, text=True, check=True)
        print(name, subprocess.check_output([program], text=True), end="")


if __name__ == "__main__":
    main()
