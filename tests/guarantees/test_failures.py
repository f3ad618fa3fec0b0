"""Each allocation and each thread creation fails in turn, and the library stays usable."""

import ctypes
import itertools
import os
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import primdnn as dnn
from tests.guarantees.child import run_in_child
from tests.layers import Product, convolution_desc


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    if platform.libc_ver()[0] != "glibc" or "LD_PRELOAD" in os.environ or not shutil.which("cc"):
        pytest.skip("needs a C compiler, and glibc's own allocator")
    library = tmp_path_factory.mktemp("failing") / "failing.so"
    source = Path(__file__).with_name("failing.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return {"LD_PRELOAD": str(library)}


def counter(name):
    return ctypes.c_long.in_dll(ctypes.CDLL(None), name)


def fail_each_allocation():
    x, w = np.ones((1, 16, 8, 8), np.float32), np.ones((16, 16, 3, 3), np.float32)
    engine, desc, left = dnn.Engine(threads=2), convolution_desc(), counter("allocations_left")
    streams = [dnn.Stream(engine, asynchronous=mode) for mode in (False, True)]

    def use_everything():
        dnn.cache_clear()
        results = [dnn.functional.conv(x, w)]
        for stream in streams:
            stream.release_scratch()
            layer = dnn.prepare(desc, stream=stream, weights=w)
            results.append(layer(src=x))
            with stream.record() as plan:
                results.append(layer(src=x))
            stream.release_scratch()
            plan.run(stream).wait()
        return results

    expected, raised = use_everything(), 0
    for turn in itertools.count(1):
        left.value = turn
        try:
            results = use_everything()
        except MemoryError:
            results, raised = expected, raised + 1
        if left.value > 0:
            left.value = 0
            break
        assert np.array_equal(results, expected) and np.array_equal(use_everything(), expected)
    assert raised >= 15, raised


def test_each_allocation(failing):
    run_in_child(fail_each_allocation, **failing)


def fail_each_thread():
    product = Product(threads=4)
    # The stream's thread and three workers; and then all of them, for a while.
    for name, turn in [*(("threads_left", n) for n in range(1, 5)), ("threads_forbidden", 1)]:
        if not (pid := os.fork()):
            counter(name).value = turn
            stream = dnn.Stream(product.engine, asynchronous=True)
            product.check(stream)
            assert counter("threads_left").value <= 0, "no creation failed"
            product.check(stream, 2)
            counter(name).value = 0
            product.check(stream, 3)
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0


def test_each_thread_creation(failing):
    run_in_child(fail_each_thread, **failing)
