"""A stream that threads share, or that Ctrl-C interrupts."""

import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import primdnn as dnn
from primdnn import functional as F
from primdnn.engine.runtime import work_queue
from tests.harness import md
from tests.layers import increment, pool_one_box


@pytest.fixture
def queue():
    return dnn.Stream(dnn.Engine(threads=2), asynchronous=True)


def in_thread(function):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


@pytest.mark.parametrize("way", ["layer", "event", "stream"])
def test_every_bad_call_raises_and_no_good_one(queue, way):
    src, box = np.ones((1, 1, 4, 4), np.float32), np.float32([[0, 0, 0, 2, 2]])
    desc = dnn.RoiAlignDesc(algorithm="avg", src=md(src), rois=md(box), output_size=1)
    layer = dnn.prepare(desc, stream=queue)
    primitive, together = dnn.Primitive(layer.pd), threading.Barrier(4)

    def raises(image):
        rois, dst = np.float32([[image, 0, 0, 2, 2]]), np.empty((1, 1, 1, 1), np.float32)
        try:
            if way == "layer":
                layer(src=src, rois=rois)
                queue.wait()
            else:
                event = primitive.execute(queue, src=src, rois=rois, dst=dst)
                (event if way == "event" else queue).wait()
        except dnn.InvalidArgumentsError:
            return True
        return False

    def work(_):
        together.wait()
        return [raises(image) for image in (0, 7) * 100]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(4))) == [[False, True] * 100] * 4


def test_a_fault_waits_for_its_owner_through_other_calls(queue):
    x = np.ones(4, np.float32)
    _, bad = pool_one_box(queue, 5)
    with queue.record() as plan:
        increment(x).execute(queue, src=x, dst=x)
    plan.run(queue).wait()
    plan.profile(queue)
    dnn.quantized.quantize(x, stream=queue)
    assert bad.ready
    with pytest.raises(dnn.InvalidArgumentsError, match="box 0"):
        queue.wait()


def test_a_thread_that_only_waits_gets_every_fault_and_hides_none(queue):
    _, bad = pool_one_box(queue, 5)
    with pytest.raises(dnn.InvalidArgumentsError, match="box 0"):
        in_thread(queue.wait)
    with pytest.raises(dnn.InvalidArgumentsError, match="box 0"):
        bad.wait()
    in_thread(lambda: pool_one_box(queue, 5))
    pool_one_box(queue, 0)
    with pytest.raises(dnn.InvalidArgumentsError, match="box 0"):
        queue.wait()


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_recording_belongs_to_its_thread(asynchronous):
    stream = dnn.Stream(dnn.Engine(), asynchronous=asynchronous)
    x, y = np.ones(4, np.float32), np.zeros(4, np.float32)

    def other():
        assert not stream.recording
        dnn.reorder(stream, x, y)
        stream.wait()
        with stream.record() as own:
            dnn.reorder(stream, y, x)
        return own

    with stream.record() as plan:
        own = in_thread(other)
        assert stream.recording and y.all()
    assert (len(plan), len(own)) == (0, 1)


def test_a_call_that_a_recording_misses_gets_a_warning(recwarn):
    x, (stream, other) = np.ones((2, 2), np.float32), (dnn.Stream(dnn.Engine()) for _ in "ab")
    desc = dnn.MatmulDesc(src=md(x), weights=md(x, "any"))
    with other.record() as earlier:
        increment(x).execute(other, src=x, dst=x)
    with stream.record() as plan:
        layer = dnn.prepare(desc, weights=x)
        dnn.tune(stream.engine, desc)
        in_thread(lambda: F.eltwise(x, "relu"))
        assert not recwarn
        for call in [
            lambda: F.eltwise(x, "relu", out=x),
            lambda: layer(src=x),
            lambda: dnn.reorder(other, x, x.copy()),
            lambda: dnn.quantized.quantize(x, min=0, max=1),
            lambda: earlier.run(other),
        ]:
            with pytest.warns(RuntimeWarning, match="not in the plan") as caught:
                call()
            assert caught[0].filename == __file__
    assert len(plan) == 0


def interrupted(function, moment):
    """Whether a Ctrl-C at the nth call or return, where Python looks for signals, was reached."""
    count = itertools.count()

    def interrupt(frame, event, _):
        is_a_callback = frame.f_code.co_filename.endswith(("weakref.py", "_weakrefset.py"))
        if event in ("call", "c_return") and not is_a_callback and next(count) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize("asynchronous", [False, True])
def test_ctrl_c_at_any_point_leaves_a_usable_stream(asynchronous, monkeypatch):
    monkeypatch.setattr(work_queue, "IDLE_SECONDS", 0.01)
    x = np.zeros(1, np.float32)
    add = increment(x)

    def use():
        add.execute(stream, src=x, dst=x).wait()
        with stream.record() as plan:
            add.execute(stream, src=x, dst=x)
        plan.run(stream)
        stream.wait()
        stream.release_scratch()

    for moment in itertools.count():
        stream = dnn.Stream(add.pd.engine, asynchronous=asynchronous)
        if not interrupted(use, moment):
            break
        stream.wait()
        before = x.item()
        use()
        assert x.item() == before + 2
    assert moment > 50
