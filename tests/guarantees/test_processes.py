"""Forks, signals and exits. Nothing hangs, and nothing leaks."""

import atexit
import ctypes.util
import faulthandler
import gc
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import primdnn as dnn
from tests.guarantees.child import run_in_child, status
from tests.harness import md
from tests.layers import Product, increment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def keep_running(action):
    def loop():
        while True:
            action()

    threading.Thread(target=loop, daemon=True).start()


def long_plan(product, stream, steps):
    with stream.record() as plan:
        for _ in range(steps):
            dst, _ = product.start(stream)
    return plan, dst


def fork_while_kernels_run():
    product = Product()
    streams = [dnn.Stream(product.engine, asynchronous=mode) for mode in (False, True)]
    for stream in streams:
        keep_running(lambda stream=stream: product.check(stream))
    keep_running(lambda: dnn.functional.matmul(product.a, product.b))
    for _ in range(8):
        time.sleep(0.005)
        if not (pid := os.fork()):
            signal.alarm(300)
            for stream in streams:
                product.check(stream, 2)
                stream.wait()
            assert np.array_equal(dnn.functional.matmul(product.a, product.b), product.expected)
            os._exit(0 if status("Threads") >= 3 else 1)
        assert os.waitpid(pid, 0)[1] == 0

    stream = dnn.Stream(product.engine, asynchronous=True)
    with stream.executor.turn:
        dst, event = product.start(stream)
        if not (pid := os.fork()):
            with pytest.raises(dnn.Error, match="before a fork"):
                event.wait()
            os._exit(0)
    event.wait()
    assert os.waitpid(pid, 0)[1] == 0 and np.array_equal(dst, product.expected)


def test_a_child_forked_mid_run_has_its_own_pool_and_queues():
    run_in_child(fork_while_kernels_run)


def call_layer(layer, x):
    return layer(src=x)


def use_multiprocessing():
    product = Product()
    layer = dnn.prepare(product.primitive.pd.desc, weights=product.b)
    layer(src=product.a)
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            results = pool.starmap(call_layer, [(layer, product.a * n) for n in range(4)])
        assert np.array_equal(results, [product.expected * n for n in range(4)])


def test_multiprocessing():
    run_in_child(use_multiprocessing)


def exit_with_work_queued():
    def after_our_own_handler():
        with pytest.raises(dnn.Error, match="dropped"):
            last.wait()
        product.check(stream)
        print("finished")

    assert "primdnn.engine.runtime.work_queue" not in sys.modules
    atexit.register(after_our_own_handler)
    product = Product(256)
    stream, other = dnn.Stream(product.engine, asynchronous=True), dnn.Stream(product.engine)
    keep_running(lambda: product.start(other))
    plan, _ = long_plan(product, stream, 100)
    faulthandler.dump_traceback_later(300, exit=True)
    for _ in range(5000):
        last = plan.run(stream)


def test_exit_drops_queued_work_and_does_not_hang():
    assert run_in_child(exit_with_work_queued) == "finished\n"


def exit_while_daemon_threads_wait():
    def after_our_own_handler():
        for thread in waiters:
            thread.join()
        print("ended")

    def wait_and_go_on(wait):
        wait()
        print("a result that was never computed")

    def hold_the_queue():
        running.set()
        while not stream.executor.queue._has_dropped:
            time.sleep(0.001)

    assert "primdnn.engine.runtime.work_queue" not in sys.modules
    atexit.register(after_our_own_handler)
    faulthandler.dump_traceback_later(300, exit=True)
    product, running = Product(), threading.Event()
    stream = dnn.Stream(product.engine, asynchronous=True)
    stream.executor.queue.put(hold_the_queue)
    running.wait()
    waits = [product.start(stream)[1].wait, product.start(stream)[1].wait, stream.wait]
    waiters = [threading.Thread(target=wait_and_go_on, args=[w], daemon=True) for w in waits]
    for thread in waiters:
        thread.start()


def test_daemon_threads_that_wait_for_dropped_work_end_silently():
    assert run_in_child(exit_while_daemon_threads_wait) == "ended\n"


def drop_arrays():
    # Arrays this large go back to the system when freed, so a late read would crash.
    stream, result = dnn.Stream(dnn.Engine(), asynchronous=True), np.zeros(1 << 18, np.float32)
    with stream.executor.turn:
        x = np.ones_like(result)
        for wrap in (np.asarray, dnn.Memory.from_array, lambda a: a[:]):
            increment(x).execute(stream, src=wrap(x), dst=wrap(x := np.empty_like(x)))
        with stream.record() as plan:
            dnn.reorder(stream, x, result, dnn.Attr(scales={"src": ()}), src_scale=0.5)
        event = plan.run(stream)
        del x, plan
        gc.collect()
    del stream
    event.wait()
    assert (result == 2).all()


def test_arrays_dropped_before_an_asynchronous_run():
    run_in_child(drop_arrays, MALLOC_MMAP_THRESHOLD_="65536", MALLOC_PERTURB_="255")


def press_ctrl_c():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    product = Product()
    stream = dnn.Stream(product.engine, asynchronous=True)
    product.check(stream)
    with stream.executor.turn:
        dst, event = product.start(stream)
        for wait in (stream.wait, event.wait):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.03, os.kill, (os.getpid(), signal.SIGINT)).start()
                wait()
            assert not event.ready
    stream.wait()
    assert np.array_equal(dst, product.expected)

    stream = dnn.Stream(product.engine)
    plan, _ = long_plan(product, stream, 50)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.03, os.kill, (os.getpid(), signal.SIGINT)).start()
        while True:
            plan.run(stream)
    product.check(stream)


def test_ctrl_c_ends_a_wait_and_the_stream_stays_usable():
    run_in_child(press_ctrl_c)


def test_ctrl_c_while_a_stream_starts_its_thread(monkeypatch):
    def interrupted(thread):
        raise KeyboardInterrupt

    product = Product()
    stream = dnn.Stream(product.engine, asynchronous=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "start", interrupted)
        product.start(stream)
    stream.wait()
    product.check(stream)


def watch_the_pool():
    product, x = Product(threads=4), np.ones(8, np.float32)
    streams = [dnn.Stream(product.engine) for _ in range(5)]
    alone = status("Threads")
    increment(x).execute(streams[0], src=x, dst=x)
    product.check(dnn.Stream(product.engine, threads=1))
    assert status("Threads") == alone, "a small job, or one thread, needs no worker"
    for stream in streams:
        product.check(stream)
    assert status("Threads") == alone + 3, "streams share one pool"

    def other_threads_seconds():
        time.sleep(0.05)
        return time.process_time() - time.thread_time()

    assert any(abs(other_threads_seconds() - other_threads_seconds()) < 0.002 for _ in range(20))
    with open("/proc/self/maps") as maps:
        assert not any(name in line for line in maps for name in ("libgomp", "libomp", "libiomp"))


def test_one_pool_that_starts_late_and_sleeps_when_idle():
    run_in_child(watch_the_pool)


def test_kernels_release_the_gil():
    product = Product(threads=1)
    stream = dnn.Stream(product.engine)
    with stream.record() as plan:
        first, _ = product.start(stream)
        middle = {"src": product.a, "weights": product.b, "dst": first.copy()}
        for _ in range(300):
            product.primitive.execute(stream, **middle)
        last, _ = product.start(stream)
    for _ in range(200):
        first[0, 0] = last[0, 0] = np.nan
        (thread := threading.Thread(target=plan.run, args=(stream,))).start()
        while np.isnan(first[0, 0]):
            time.sleep(0)
        seen_midway = np.isnan(last[0, 0])
        thread.join()
        if seen_midway:
            return
    pytest.fail("Python never ran during the C call")


def meet_endless_shapes(count):
    dnn.set_cache_limit(1 << 20)
    stream = dnn.Stream(dnn.Engine(), asynchronous=True)
    data, w = np.ones(250_000, np.float32), np.ones((2, 2, 3, 3), np.float32)
    weights, resident = dnn.MemoryDesc(w.shape, "f32", "any"), []
    shapes = [*itertools.product(range(1, 11), range(3, 53), range(3, 203))]
    for step, index in enumerate(np.random.default_rng(0).permutation(len(shapes))[:count]):
        n, h, width = shapes[index]
        x, kind = data[: n * 2 * h * width].reshape(n, 2, h, width), index % 4
        if kind == 0:
            assert (dnn.functional.conv(x, w, algorithm="direct") == 18).all()
        elif kind == 1:
            assert (dnn.functional.max_pool(x, 2) == 1).all()
        elif kind == 2:
            dnn.reorder(stream, x, dnn.Memory(md(x, "nChw8c"))).wait()
        else:
            desc = dnn.ConvolutionDesc(src=md(x), weights=weights, algorithm="direct")
            assert (dnn.prepare(desc, stream=stream, weights=w)(src=x) == 18).all()
        if not step % 50:
            resident.append(status("VmRSS"))
    settled = resident[len(resident) // 5]
    print(f"{settled} KiB after a fifth, {resident[-1]} KiB at the end")
    assert resident[-1] < settled + 4096


@pytest.mark.parametrize("count", [1500, pytest.param(100_000, marks=pytest.mark.long)])
def test_memory_stays_flat_over_endless_shapes(count):
    print(run_in_child(meet_endless_shapes, count))


def bind_through_openmp():
    cpus = sorted(os.sched_getaffinity(0))
    for allowed in (cpus[-1:], cpus):  # as `taskset` would
        if not os.fork():
            signal.alarm(60)
            os.sched_setaffinity(0, allowed)
            usual, before = dnn.Engine().threads, set(os.listdir("/proc/self/task"))
            os.environ["OMP_PROC_BIND"] = "true"
            ctypes.CDLL("libgomp.so.1")
            is_bound = len(os.sched_getaffinity(0)) == 1
            product = Product()
            product.check(dnn.Stream(product.engine))
            workers = [int(task) for task in set(os.listdir("/proc/self/task")) - before]
            while any(sorted(os.sched_getaffinity(worker)) != allowed for worker in workers):
                time.sleep(0.01)  # a worker moves itself once it has started
            print(is_bound, dnn.Engine().threads == usual, len(workers), flush=True)
            os._exit(0)
        os.wait()


@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs GNU's OpenMP runtime")
def test_an_openmp_binding_is_undone_and_taskset_is_obeyed():
    assert run_in_child(bind_through_openmp) == 2 * "True True 2\n"
