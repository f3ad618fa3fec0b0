"""Runs pytest on a build with sanitizers: `python -m tests.tools.sanitize address|thread ARGS`.

This needs gcc. Nothing is suppressed, and the first report ends the run.
`SANITIZED_ISAS=generic,avx2` builds only those, and not all that run here.
"""

import os
import subprocess
import sys
from pathlib import Path

import primdnn as dnn

SANITIZERS = {
    "address": ("address,undefined,float-cast-overflow", "libasan.so"),
    "thread": ("thread", "libtsan.so"),
}
OPTIONS = {
    # The interpreter keeps memory to the end, and the C library allocates none.
    "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1:allocator_may_return_null=1",
}


def main(kind, *arguments):
    checks, runtime = SANITIZERS[kind]
    folder = Path("build", kind).resolve()
    settings = {
        "CC": "gcc",
        "CFLAGS": f"-O1 -g1 -DUNROLL= -fsanitize={checks} -fno-sanitize-recover=all",
        "PRIMDNN_ISAS": os.environ.get("SANITIZED_ISAS") or ",".join(dnn.Engine.isas()),
        "PRIMDNN_WERROR": "",
    }
    build = ["build", f"--build-lib={folder}/lib", f"--build-temp={folder}/objects"]
    subprocess.run(
        [sys.executable, "setup.py", "-q", *build], env=os.environ | settings, check=True
    )

    # With the C++ library loaded first, the runtime can pass on other packages' exceptions.
    libraries = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in (runtime, "libstdc++.so.6")
    ]
    settings = {"LD_PRELOAD": " ".join(libraries), "PYTHONPATH": f"{folder}/lib", **OPTIONS}
    program = (
        f"import primdnn, pytest; assert primdnn.__file__.startswith({str(folder)!r})\n"
        f"raise SystemExit(pytest.main({['-q', '--capture=sys', *arguments]}))"
    )
    # ThreadSanitizer cannot lay out its memory under some kernels' address randomization.
    command = [*["setarch", "-R"] * (kind == "thread"), "env", "OPENBLAS_NUM_THREADS=1"]
    command += [f"{name}={value}" for name, value in settings.items()]
    sys.exit(subprocess.call([*command, sys.executable, "-c", program]))


if __name__ == "__main__":
    main(*sys.argv[1:])
