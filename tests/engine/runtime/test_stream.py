"""Streams, events and plans."""

import ctypes
import ctypes.util
import platform
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import primdnn as dnn
from primdnn.engine.runtime import runner, work_queue
from tests.harness import accepting, md
from tests.layers import Product, increment, pool_one_box


@pytest.fixture(params=[False, True], ids=["synchronous", "asynchronous"])
def stream(request):
    return dnn.Stream(dnn.Engine(threads=3), asynchronous=request.param)


@pytest.fixture
def queue():
    return dnn.Stream(dnn.Engine(threads=3), asynchronous=True)


@contextmanager
def stalled(stream):
    """Nothing starts on the stream inside this block."""
    with stream.executor.turn:
        yield


def test_by_default_the_work_is_done_on_return():
    product = Product()
    dst, event = product.start(dnn.Stream(product.engine))
    assert event.ready and np.array_equal(dst, product.expected)


def test_queued_work_runs_in_order_and_keeps_its_arguments(queue):
    x = np.zeros(5, np.float32)
    add, first = increment(x), weakref.ref(x)
    with queue, stalled(queue):
        for _ in range(50):
            event = add.execute(queue, src=x, dst=(x := np.zeros_like(x)))
        del add
        assert not event.ready and not x.any() and first() is not None
    assert event.ready and (x == 50).all() and first() is None


def test_an_idle_stream_holds_no_thread_and_wakes_again(queue, monkeypatch):
    monkeypatch.setattr(work_queue, "IDLE_SECONDS", 0.001)
    product, before = Product(), set(threading.enumerate())
    for _ in range(3):
        product.check(queue)
        for thread in set(threading.enumerate()) - before:
            thread.join(60)
            assert not thread.is_alive()


def test_work_outlives_its_stream():
    product = Product()
    dst, event = product.start(dnn.Stream(product.engine, asynchronous=True))
    event.wait()
    assert np.array_equal(dst, product.expected)


def test_a_fault_in_the_data_raises_once(stream):
    with pytest.raises(dnn.InvalidArgumentsError, match="box 0"), stream:
        pool_one_box(stream, 5)
    stream.wait()
    dst, event = pool_one_box(stream, 0)
    event.wait()
    assert dst.item() == 1


def test_each_event_has_its_own_fault_however_many_there_are(queue):
    _, good = pool_one_box(queue, 0)
    bad = [pool_one_box(queue, image)[1] for image in range(2, 130)]
    queue.release_scratch()
    good.wait()
    for image, event in enumerate(bad, 2):
        with pytest.raises(dnn.InvalidArgumentsError, match=f" {image}\\b"):
            event.wait()
        event.wait()
    queue.wait()


@pytest.mark.parametrize("shared", [False, True])
def test_eight_threads_on_one_primitive(stream, shared):
    product = Product()

    def work(factor):
        own = dnn.Stream(product.engine, asynchronous=stream.asynchronous, threads=1 + factor % 3)
        for _ in range(15):
            product.check(stream if shared else own, factor)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))


def test_callers_take_turns(stream):
    x = np.zeros(30_000, np.float32)
    add = increment(x)
    with stream, ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: add.execute(stream, src=x, dst=x), range(200)))
    assert (x == 200).all()


def test_a_primitive_runs_on_any_number_of_threads():
    for made_for in (1, 4):
        product = Product(threads=made_for)
        for threads in (1, 7, 2):
            product.check(dnn.Stream(dnn.Engine(threads=threads)))


def test_scratch_is_kept_up_to_a_bound_and_can_be_freed(stream, monkeypatch):
    product = Product()
    product.check(stream)
    assert stream.scratch_size == product.primitive.pd.scratchpad_size > 0
    stream.release_scratch()
    assert stream.scratch_size == 0
    monkeypatch.setattr(runner, "MAX_RETAINED_SCRATCH", 1000)
    product.check(stream)
    assert stream.scratch_size == 0


def test_a_plan_runs_nothing_until_asked_and_reads_its_buffers_afresh(stream):
    x, scale, y = np.float32([1, 2]), np.float32([10]), np.zeros(2, np.float32)
    attr = dnn.Attr(scales={"src": (), "dst": ()})
    with stream.record() as plan:
        middle = np.zeros_like(x)
        event = increment(x).execute(stream, src=x, dst=middle)
        dnn.reorder(stream, middle, y, attr, src_scale=scale, dst_scale=0.5)
        del middle
    stream.wait()
    assert not y.any() and not event.ready and len(plan) == 2
    plan.run(stream).wait()
    assert y.tolist() == [40, 60]
    x[0], scale[0] = 5, 1
    assert plan.run(dnn.Stream(dnn.Engine())).ready
    assert y.tolist() == [12, 6]


def test_a_plan_can_be_empty_or_hold_another(stream):
    x = np.zeros(1, np.float32)
    with stream.record() as empty:
        pass
    with stream.record() as inner:
        increment(x).execute(stream, src=x, dst=x)
    with stream.record() as outer:
        for plan in (inner, empty, inner):
            plan.run(stream)
    assert empty.profile(stream) == []
    outer.run(stream).wait()
    assert x == 2


def test_recording_checks_and_refuses_what_needs_a_result(stream):
    x = np.zeros(4, np.float32)
    add, attr = increment(x), dnn.Attr(scales={"src": (0,)})
    with stream.record() as earlier:
        pass
    with stream.record() as plan:
        event = add.execute(stream, src=x, dst=x)
        for action in [
            stream.wait,
            event.wait,
            stream.record().__enter__,
            lambda: plan.run(stream),
            lambda: earlier.profile(stream),
            lambda: add.execute(stream, src=x[1:], dst=x),
            lambda: dnn.reorder(stream, x, x.copy(), attr, src_scale=x[::-1]),
            lambda: dnn.quantized.quantize(x, stream=stream),
        ]:
            with pytest.raises(dnn.InvalidArgumentsError):
                action()
    assert len(plan) == 1

    with pytest.raises(ZeroDivisionError), stream.record() as broken:
        raise ZeroDivisionError
    with pytest.raises(dnn.InvalidArgumentsError, match="ended cleanly"):
        broken.run(stream)
    add.execute(stream, src=x, dst=x).wait()
    assert (x == 1).all()


def test_a_fault_ends_a_plan(stream):
    with stream.record() as plan:
        results = [pool_one_box(stream, image)[0] for image in (0, 4, 0)]
    for run in (lambda: plan.run(stream).wait(), lambda: plan.profile(stream)):
        with pytest.raises(dnn.InvalidArgumentsError, match="box 0"):
            run()
    assert [dst.item() for dst in results] == [1, 0, 0]


def test_profile(stream):
    product = Product()
    with stream.record() as plan:
        dst, _ = product.start(stream)
        increment(dst).execute(stream, src=dst, dst=dst)
    profile = plan.profile(stream)
    assert np.array_equal(dst, product.expected + 1)
    assert [step.name for step in profile] == ["matmul", "eltwise"]
    assert profile[0].impl_name == product.primitive.pd.impl_name
    assert all(0 < step.time < 600 for step in profile)
    header, first, _, total = (line.split() for line in str(profile).splitlines())
    assert header[1:3] == ["name", "implementation"] and total[0] == "total"
    assert first[:4] == ["0", "matmul", profile[0].impl_name, f"{profile[0].time * 1e3:.3f}"]


def test_denormals_are_flushed_on_every_thread_and_only_when_asked(engine):
    x = np.full(1 << 20, 2.0**-140, np.float32)
    y, desc = x.copy(), dnn.BinaryDesc(algorithm="add", src0=md(x), src1=md(x))
    add = dnn.Primitive(dnn.PrimitiveDesc(engine, desc))
    for flush in (True, False, True):
        add.execute(dnn.Stream(engine, flush_denormals=flush), src0=x, src1=x, dst=y)
        assert (y.view(np.int32) == (0 if flush else 1024)).all()
        assert (x[:1] + x[:1]).view(np.int32) == 1024


@pytest.mark.parametrize("mode", [1, 2, 3])
def test_the_callers_rounding_mode_is_ignored_and_restored(engine, mode):
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    mode <<= 10 if platform.machine() == "x86_64" else 22
    x = np.resize(np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1.25, -1.25, 1.75]), 200_003)
    y, stream = np.zeros(x.shape, np.int8), dnn.Stream(engine)
    for pd in accepting(dnn.PrimitiveDesc(engine, dnn.ReorderDesc(src=md(x), dst=md(y)))):
        convert = dnn.Primitive(pd)
        assert libm.fesetround(mode) == 0
        try:
            before = x[:8] / np.float32(3)
            convert.execute(stream, src=x, dst=y)
            after = x[:8] / np.float32(3)
        finally:
            libm.fesetround(0)
        assert np.array_equal(y, np.rint(x))
        assert before.tolist() == after.tolist() != (x[:8] / np.float32(3)).tolist()


def test_the_spin_time_can_be_changed():
    product = Product()
    assert dnn.set_spin_time(0) == 0.0005
    try:
        for _ in range(3):
            assert np.array_equal(
                dnn.functional.matmul(product.a, product.b), product.a @ product.b
            )
        with pytest.raises(dnn.InvalidArgumentsError, match="seconds is -1, but it must be from 0"):
            dnn.set_spin_time(-1)
    finally:
        assert dnn.set_spin_time(0.0005) == 0
