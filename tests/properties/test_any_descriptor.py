"""Any descriptor at all gets a status promptly, and runs if it is small."""

import contextlib
import dataclasses
import time

import numpy as np
import pytest
from hypothesis import note

import primdnn as dnn
from primdnn.engine.errors import shown
from tests.guarded import guarded_memory
from tests.properties.draws import ALL_TYPES, Draws
from tests.properties.expected import outputs_of
from tests.properties.problems import PROBLEMS

SMALL_BYTES = 1 << 18
# Of CPU time. This tells work that grows with a huge number from work that does not.
PROMPT_SECONDS = 10
FLOATS = (0.0, -0.0, -1.0, 1e-45, 1e-320, 3e38, 1e300, np.inf, -np.inf)


def damaged(d, value):
    """Something else of the same kind."""
    if isinstance(value, dnn.MemoryDesc):
        other = d.dims(d.pick(0, 1, len(value.dims), len(value.dims), 5, 12))
        return d.tensor(d.pick(value.dims, other), d.pick(value.dtype, *ALL_TYPES), repeats=True)
    if isinstance(value, dnn.PropKind):
        return d.pick(*dnn.PropKind)
    if isinstance(value, tuple):
        return d.pick(value[1:], value + value[:1], tuple(damaged(d, item) for item in value))
    if type(value) is int:
        return Draws(d.random, 0.7).number(value + 1, value - 1)
    return d.pick(*FLOATS) if type(value) is float else value


def run_on_noise(pd, rng):
    """Random bits in every argument may give a fault in the data, but nothing worse."""
    args = {name: guarded_memory(desc, rng.random() < 0.5) for name, desc in pd.args.items()}
    for name, memory in args.items():
        if name.endswith("zero_point") and rng.random() < 0.8:
            memory.raw().fill(0)
        elif name not in outputs_of(pd):
            memory.raw()[:] = np.frombuffer(rng.bytes(memory.desc.nbytes), np.uint8)
    if "rois" in args and args["rois"].desc.strides and args["rois"].desc.dtype == "f32":
        boxes = args["rois"].numpy()
        boxes[...] = rng.choice([0, 1, -1, 2.5, 1e6, -1e9, 2**31, 3e38, -3e38, 1e-40], boxes.shape)
        boxes[:, 0] = 0
    try:
        dnn.Primitive(pd).execute(dnn.Stream(pd.engine), **args)
    except dnn.InvalidArgumentsError as error:
        words = ("box", "zero_point", "indices", "positions", "lengths[")
        assert any(word in str(error) for word in words)


def is_small(pd):
    sizes = [max(desc.nbytes, desc.size) for desc in pd.args.values()]
    return max(sizes[:-1]) <= SMALL_BYTES and pd.scratchpad_size <= 256 * SMALL_BYTES


@pytest.mark.parametrize("make", PROBLEMS)
def test_a_status_and_no_crash(for_all, make):
    ran = []

    def check(random):
        d = Draws(random, wildness=random.choice([0.02, 0.1, 0.3]))
        problem = make(d)
        desc = problem.desc
        attr = d.pick(problem.attr, problem.attr, dnn.Attr(), d.pick(*PROBLEMS)(d).attr)
        if d.chance(0.3):
            name = d.pick(*dataclasses.fields(desc)).name
            with contextlib.suppress(dnn.InvalidArgumentsError):
                desc = dataclasses.replace(desc, **{name: damaged(d, getattr(desc, name))})
        engine = dnn.Engine(isa=d.pick(*dnn.Engine.isas()), threads=d.pick(1, 2, 3))
        note((engine, shown(attr), *map(shown, vars(desc).items())))
        first = dnn.PrimitiveDesc(engine, desc, dataclasses.replace(attr, scratchpad="user"))

        start = time.thread_time()
        status = first.init()
        assert first.explain().startswith(f"{desc.kind}: {status}: ")
        assert bool(first.implementations()) == (status == "success")
        assert time.thread_time() - start < PROMPT_SECONDS / 10
        for pd in filter(is_small, first.implementations()):
            start = time.thread_time()
            run_on_noise(pd, np.random.default_rng(random.getrandbits(32)))
            assert time.thread_time() - start < PROMPT_SECONDS, pd.impl_name
            ran.append(pd.impl_name)

    for_all(check, 40)
    assert ran, "no problem was valid and small enough to run"
