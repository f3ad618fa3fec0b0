"""The reference for recurrent layers."""

from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.program import Program
from primdnn.primitives.rnn.descriptor import RnnProblem

_OWN_FIELDS = ("diff_src", "diff_weights", "diff_weights_state")


class ReferenceRnn(Reference[RnnProblem]):
    """One sequence at a time, in double precision."""

    def accept(self) -> Config:
        return Config({name: self.plain(name) for name in self.problem.args})

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        sequences, rows = problem.directions * problem.batch, problem.gates * problem.units
        local = program.book("local", 8 * (2 + problem.saved) * problem.units, per_thread=True)
        params = {"layer": problem.add_layer(program), "local": local} | {
            name if name in _OWN_FIELDS else name.removeprefix("diff_"): tensor.struct()
            for name, tensor in program.tensors.items()
            if name not in ("lengths", "workspace")
        }
        cycles = 10 * problem.steps * sequences * rows * (problem.channels + problem.units)
        if problem.is_forward:
            program.add_job("reference_rnn", params, items=sequences, cycles=cycles)
            return
        params["gradients"] = program.book("gradients", 16 * problem.steps * sequences * rows)
        jobs = {
            "gates": sequences if rows else 0,
            "data": problem.steps * problem.batch if "diff_src" in problem.args else 0,
            "weights": problem.directions * rows if "diff_weights" in problem.args else 0,
        }
        for name, items in jobs.items():
            program.add_job(f"reference_rnn_{name}_gradient", params, items=items, cycles=cycles)
