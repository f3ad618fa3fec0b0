"""primdnn itself."""

import warnings
from dataclasses import replace

import numpy as np

import minilm
import primdnn as dnn
import resnet50
from checkpoint import Checkpoint
from primdnn.cli.problem import Problem
from primdnn.cli.runner import Run, describe

from .. import models
from ..calls import primdnn as calls
from ..inputs import inputs
from ..runtimes import load_model
from . import Loaded, Settings, UnsupportedError


class Library:
    """Runs a primitive with one `execute`, and a model as its example does."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = dnn.Engine(threads=settings.threads, isa=settings.isa)
        self.stream = dnn.Stream(self.engine)
        self.version = f"{dnn.__version__} ({self.engine.isa})"

    def load(self, problem: Problem) -> Loaded:
        """Create the primitives and pack their weights."""
        try:
            with warnings.catch_warnings(action="ignore", category=dnn.PerformanceWarning):
                return self._load(problem)
        except dnn.UnimplementedError as error:
            raise UnsupportedError(" ".join(str(error).split())) from None

    def _load(self, problem: Problem) -> Loaded:
        match problem.kind:
            case "resnet50":
                network = resnet50.network(models.resnet50_weights, engine=self.engine)
                feed = inputs(problem)
                return Loaded.returning(lambda: network(feed["src"]), "compiled")
            case "minilm":
                models.minilm_onnx()  # finds out whether the hub is in reach
                encoder = minilm.encoder(Checkpoint(minilm.MODEL), self.engine)
                (tokens,) = inputs(problem)["input_ids"]
                return Loaded.returning(lambda: encoder(tokens, np.arange(len(tokens))), "compiled")
            case "roi_pooling" | "roi_align":
                layer, feed = dnn.prepare(*describe(problem), stream=self.stream), inputs(problem)
                return Loaded.returning(lambda: layer(**feed), layer.pd.impl_name)
            case "onnx":
                return load_model("primdnn", problem.name, self.settings)
            case "call":
                return calls.load(problem, self.stream)
            case "functional":
                feed = inputs(problem)
                x, w, b = feed["src"], feed["weights"], feed["bias"]
                return Loaded.returning(lambda: dnn.functional.conv(x, w, b))
        impl = self.settings.impl
        run = Run(problem, self.engine, self.stream, impl=impl, narrow=True)
        if self.settings.time_creation:
            return Loaded(
                run.pd.impl_name,
                lambda: dnn.Primitive(
                    dnn.PrimitiveDesc(self.engine, *describe(problem), impl=impl)
                ),
            )
        if problem.kind == "rnn":
            self._give_inputs(run)
        if problem.kind == "attention" and problem.direction == "backward":
            return Loaded(run.pd.impl_name, run.execute, run.args["diff_query"].numpy)
        return Loaded(run.pd.impl_name, run.execute, lambda: next(iter(run.results().values())))

    def _give_inputs(self, run: Run) -> None:
        """Replaces the seeded operands with `inputs`, and makes a workspace that matches them."""
        for name, values in inputs(run.problem).items():
            if name in run.args:
                dnn.reorder(self.stream, values, run.args[name])
        if "workspace" in run.args:
            desc = replace(describe(run.problem)[0], prop_kind="forward_training")
            forward = dnn.prepare(desc, None, stream=self.stream, **inputs(run.problem))
            forward(workspace=run.args["workspace"])
