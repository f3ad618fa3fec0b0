"""Importing is cheap, because each public name loads on first use."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import primdnn as dnn


def test_importing_loads_no_primitive_and_no_optional_package():
    program = "import sys, primdnn; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = ("primdnn.primitives", "primdnn.cli", "ml_dtypes", "matplotlib", "pycparser")
    heavy += ("tabulate", "tqdm", "onnx", "torch")
    assert [name for name in loaded if name.startswith(heavy)] == []


def test_the_stub_exports_what_it_imports():
    stub = ast.parse(Path(dnn.__file__).with_suffix(".pyi").read_text())
    assert sorted(ast.literal_eval(stub.body[-1].value)) == dnn.__all__
    assert all(getattr(dnn, name).__name__.endswith(name) for name in dnn.__all__)
    assert set(dnn.__all__) < set(dir(dnn))
    with pytest.raises(AttributeError, match="Absent"):
        dnn.Absent  # noqa: B018


FORK_DURING_IMPORT = """
import os, signal, sys, threading, time, primdnn
started = threading.Event()

class Slow:
    def find_spec(self, name, *_):
        if name == "primdnn.primitives.softmax.descriptor":
            started.set()
            time.sleep(0.3)

sys.meta_path.insert(0, Slow())
threading.Thread(target=lambda: primdnn.SoftmaxDesc).start()
started.wait()
if not os.fork():
    signal.alarm(20)
    os._exit(primdnn.SoftmaxDesc.kind != "softmax")
sys.exit(os.wait()[1] != 0)
"""


def test_a_child_forked_during_another_threads_import_can_use_the_name():
    subprocess.run([sys.executable, "-c", FORK_DURING_IMPORT], check=True)
