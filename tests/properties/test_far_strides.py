"""Offsets past 2^32 in every kernel. The gaps are never touched, so they take no memory."""

import mmap
import sys

import numpy as np
import pytest
from hypothesis import assume, note

import primdnn as dnn
from tests.harness import accepting, to_array
from tests.properties.draws import Draws
from tests.properties.expected import Expected, outputs_of, random_inputs
from tests.properties.problems import PROBLEMS

NO_RESERVE = 0x4000


class FarDraws(Draws):
    def tensor(self, dims, dtype, repeats=False):
        desc = super().tensor(dims, dtype, repeats)
        while desc.strides is None:
            desc = super().tensor(dims, dtype, repeats)
        # Kernels read a contiguous axis in place, so that one mostly stays as it is.
        strides, reach = list(desc.strides), 1
        for axis in self.order(len(dims)):
            if 1 < dims[axis] <= 300 // reach and (strides[axis] != 1 or self.chance(0.1)):
                strides[axis] = self.pick(1, -1) * (2**31 + 2**20) * reach
                reach *= dims[axis]
        return dnn.MemoryDesc(dims, dtype, strides=strides)


def sparse_memory(desc):
    try:
        return dnn.Memory(
            desc, buffer=mmap.mmap(-1, desc.nbytes + 1, mmap.MAP_PRIVATE | NO_RESERVE)
        )
    except OSError:
        pytest.skip("this system does not overcommit")


@pytest.mark.skipif(sys.platform != "linux", reason="needs MAP_NORESERVE")
@pytest.mark.parametrize("make", PROBLEMS)
def test_every_implementation_matches(for_all, make):
    def check(random):
        d, rng = FarDraws(random), np.random.default_rng(random.getrandbits(32))
        problem, stream = make(d), dnn.Stream(dnn.Engine(isa=d.pick(*dnn.Engine.isas())))
        note(f"{stream.engine}\n{problem.desc}\n{problem.attr}")
        first = dnn.PrimitiveDesc(stream.engine, problem.desc, problem.attr)
        inputs = random_inputs(rng, first, problem)
        assume("workspace" not in inputs)
        expected = Expected(first, problem, inputs)
        for pd in accepting(first):
            assert pd.scratchpad_size < 1 << 28, f"{pd.impl_name} takes scratch for the gaps"
            args = {name: sparse_memory(desc) for name, desc in pd.args.items()}
            for name, value in inputs.items():
                if args[name].desc.strides is None:
                    dnn.reorder(stream, value, args[name])
                else:
                    args[name].numpy()[...] = value
            dnn.Primitive(pd).execute(stream, **args)
            expected.check(pd.impl_name, {n: to_array(stream, args[n]) for n in outputs_of(pd)})

    for_all(check, 15)
