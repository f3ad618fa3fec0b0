"""`select`, and the programs that it plans."""

import dataclasses

import numpy as np
import pytest

import primdnn as dnn
from primdnn.engine.dispatch import select
from primdnn.engine.jobs.program import Program
from primdnn.engine.runtime.runner import Runner
from primdnn.engine.runtime.schedule import Operation, Schedule, Step
from primdnn.engine.tensor.memory import address_of

MATRIX = dnn.MemoryDesc((3, 5))
NO_SCRATCH = [(0, 0)] * 3


def activation(algorithm, **fields):
    return dnn.EltwiseDesc(algorithm=algorithm, src=MATRIX, dst=MATRIX, **fields)


def operation(program):
    return Operation("test", "", program, program.scratch_bytes)


def test_a_selection_is_frozen_and_is_what_a_primitive_desc_shows(engine):
    desc = dnn.MatmulDesc(src=MATRIX, weights=dnn.MemoryDesc((5, 40), "f32", "any"))
    selection, pd = select(engine, desc), dnn.PrimitiveDesc(engine, desc)
    assert (selection.name, selection.args) == (pd.impl_name, pd.args)
    assert selection.cycles > 0 and selection.problem.outputs == ("dst",)
    for frozen in (selection, selection.candidate.config, selection.implementation):
        with pytest.raises(AttributeError):
            frozen.layouts = {}


def test_select_raises_what_init_reports(engine):
    with pytest.raises(dnn.InvalidArgumentsError, match="must be"):
        select(engine, dnn.MatmulDesc(src=MATRIX, weights=MATRIX))
    desc = dnn.MatmulDesc(src=MATRIX, weights=dnn.MemoryDesc((5, 4), "f32", "any"))
    with pytest.raises(dnn.UnimplementedError, match=r"gemv:\w+: declined: needs plain weights"):
        select(engine, desc, rivals=[r for r in desc.rivals() if r.name == "gemv"])


def test_a_program_includes_others_and_converts_their_arguments(engine):
    x, y = np.arange(-7, 8, dtype=np.float32).reshape(3, 5), np.empty((5, 3), np.float32).T
    first = select(engine, activation("relu"))
    args = {"x": MATRIX, "y": dnn.MemoryDesc.from_array(y)}
    program = Program(first.implementation.isa, args, engine.threads)
    middle = program.book_tensor("middle", MATRIX)
    program.include(first, {"src": program.tensors["x"], "dst": middle})
    program.include(
        select(engine, activation("square")), {"src": middle, "dst": program.tensors["y"]}
    )
    program.seal()
    Runner(1, False).run_one(operation(program), [0, 0, 0, address_of(x), address_of(y)])
    np.testing.assert_array_equal(y, np.maximum(x, 0) ** 2)


def test_one_schedule_runs_on_any_buffers(engine):
    double = operation(select(engine, activation("linear", alpha=2, beta=0)).program)
    schedule = Schedule(
        [Step(double, [*NO_SCRATCH, (1, 0), (2, 0)]), Step(double, [*NO_SCRATCH, (2, 0), (2, 60)])]
    )
    for value in (1, 7):
        x, y = np.full(15, value, np.float32), np.zeros(30, np.float32)
        Runner(1, False).run(schedule, [0, address_of(x), address_of(y)])
        assert y.tolist() == [2 * value] * 15 + [4 * value] * 15


def test_an_epilogue_takes_room_only_for_its_stages(engine):
    desc = dnn.MatmulDesc(src=MATRIX, weights=dnn.MemoryDesc((5, 40), "f32", "any"))
    attr = dnn.Attr(post_ops=[dnn.PostOp.eltwise("tanh")] * 32)
    bare, long = (
        select(engine, desc, a).program.nbytes
        for a in (dataclasses.replace(attr, post_ops=()), attr)
    )
    assert bare < 2048 and bare + 32 * 16 < long
