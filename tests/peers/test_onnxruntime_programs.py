"""Programs that were written for ONNX Runtime give the same results after it is replaced."""

import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = Path(__file__).with_name("programs")
ROOT = PROGRAMS.parents[2]
LAUNCHER = """
import runpy, sys, warnings, numpy as np, primdnn as dnn
program, runtime, output = sys.argv[1:]
if runtime == "primdnn.onnx":
    warnings.simplefilter("error", dnn.PerformanceWarning)
    dnn.onnx.replace_onnxruntime()
words, numbers = runpy.run_path(program)["result"]()
assert sys.modules["onnxruntime"].__name__ == runtime
np.savez(output, words=words, numbers=numbers)
"""


@pytest.fixture(scope="module")
def packages():
    requirements = PROGRAMS / "requirements.txt"
    folder = ROOT / "build" / f"programs-{zlib.crc32(requirements.read_bytes()):x}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--upgrade", "--target", partial, "-r", requirements], check=True)
        partial.rename(folder)
    return folder


@pytest.mark.parametrize(
    ("program", "word", "tolerance"),
    [("read_text", "Invoice", 1e-3), ("identify_files", "python", 1e-4), ("speak", "w", 2e-3)],
)
def test_a_program_runs_unchanged(packages, tmp_path, program, word, tolerance):
    def result_on(runtime):
        output = tmp_path / f"{runtime}.npz"
        command = [sys.executable, "-c", LAUNCHER, PROGRAMS / f"{program}.py", runtime, output]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": packages}, check=True)
        return np.load(output)

    with result_on("primdnn.onnx") as ours, result_on("onnxruntime") as theirs:
        assert word in " ".join(ours["words"])
        assert list(ours["words"]) == list(theirs["words"])
        np.testing.assert_allclose(ours["numbers"], theirs["numbers"], rtol=0, atol=tolerance)
