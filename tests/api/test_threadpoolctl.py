"""`threadpool_limits` holds the pool back."""

import subprocess
import sys

import pytest
import threadpoolctl

import primdnn as dnn

COUNT_THREADS = """
import os
import numpy as np
import primdnn as dnn
from threadpoolctl import threadpool_limits

def workers_after_a_run():
    dnn.reorder(stream, x.T, np.empty(x.shape, np.int8))
    return len(os.listdir("/proc/self/task")) - at_first

stream, x = dnn.Stream(dnn.Engine(threads=5)), np.ones((1024, 1024), np.float32)
at_first = len(os.listdir("/proc/self/task"))
for limit in (1, 2):
    with threadpool_limits(limit, user_api="primdnn"):
        print(workers_after_a_run())
print(workers_after_a_run())
"""


def reported():
    (info,) = (i for i in threadpoolctl.threadpool_info() if i["user_api"] == "primdnn")
    return info["num_threads"], info["version"]


def test_the_pool_is_listed_and_limits_nest():
    with threadpoolctl.threadpool_limits(3):
        with threadpoolctl.threadpool_limits(1):
            assert reported() == (1, dnn.__version__)
        assert reported()[0] == 3
    assert reported()[0] == dnn.Engine().threads


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_runs_keep_to_the_limit_until_it_is_lifted():
    output = subprocess.check_output([sys.executable, "-c", COUNT_THREADS], text=True)
    assert output.split() == ["0", "1", "4"]
