"""Every implementation matches the oracle, on any shape, layout, type and thread count."""

import dataclasses

import numpy as np
import pytest
from hypothesis import note

import primdnn as dnn
from tests.harness import accepting, run
from tests.properties.draws import Draws
from tests.properties.expected import Expected, random_inputs
from tests.properties.problems import PROBLEMS


@pytest.mark.parametrize("make", PROBLEMS)
def test_every_implementation_matches(for_all, make):
    def check(random):
        d, rng = Draws(random), np.random.default_rng(random.getrandbits(32))
        problem = make(d)
        engine = dnn.Engine(isa=d.pick(*dnn.Engine.isas()), threads=d.pick(1, 2, 2, 3, 5))
        note(f"{engine}\n{problem.desc}\n{problem.attr}")
        first = dnn.PrimitiveDesc(
            engine, problem.desc, dataclasses.replace(problem.attr, scratchpad="user")
        )
        assert first.init() == "success", first.explain()
        assert first.impl_name != "ref:any", first.explain()

        inputs, earlier = random_inputs(rng, first, problem), {}
        if problem.hint is not None and "workspace" in inputs:
            forward = dnn.PrimitiveDesc(engine, problem.hint)
            earlier = random_inputs(rng, forward, problem)
            earlier |= {name: inputs[name] for name in {*earlier} & {*inputs}}
            inputs["workspace"] = run(forward.implementations()[0], earlier)["workspace"]
        expected = Expected(first, problem, earlier | inputs)

        for pd in accepting(first):
            at_end = d.chance(0.6)
            results = run(pd, inputs, at_end=at_end)
            expected.check(pd.impl_name, results)
            if pd.impl_name != "ref:any":
                pairs = sorted(pd.selection.problem.in_place)
                pairs = [(a, b) for a, b in pairs if a not in inputs and a in pd.args]
                pairs = [(a, b) for a, b in pairs if pd.args[a] == pd.args.get(b)]
                changes = {"skew": d.pick(0, 0, 1), "in_place": dict(pairs[-1:])}
                again = run(pd, inputs, at_end=not at_end, threads=1, **changes)
                for name in results:
                    same = again[name].tobytes() == results[name].tobytes()
                    assert same, f"{name} of {pd.impl_name} varies on one thread, with {changes}"

    for_all(check, 40)
