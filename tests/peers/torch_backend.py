"""What the tests of the `torch.compile` back end share."""

import logging

import pytest
import torch
from torch.utils._pytree import tree_leaves

from primdnn.graph.frontends.torch import region

# pytest gives a handler to a logger that does not propagate, and PyTorch then prints every graph.
logging.getLogger("torch.__trace").propagate = True


class Watch:
    """What ran on the primitives, and what the log says."""

    def __init__(self, caplog):
        self.caplog, self.targets, self.runs, self.packings = caplog, set(), 0, 0

    @property
    def stayed(self):
        return [r.getMessage() for r in self.caplog.records if r.name == "primdnn.torch"]

    @property
    def fallen_regions(self):
        return [each for each in self.stayed if each.startswith("A region") or "failed" in each]


@pytest.fixture
def watch(caplog, monkeypatch):
    seen, build, run = Watch(caplog), region._Compiled.__init__, region._Compiled.run

    def counted_build(self, piece, constants, *rest):
        seen.packings += bool(constants)
        build(self, piece, constants, *rest)
        seen.targets |= {node.target for node in piece.nodes}

    def counted_run(self, inputs):
        outputs = run(self, inputs)
        seen.runs += 1
        return outputs

    monkeypatch.setattr(region._Compiled, "__init__", counted_build)
    monkeypatch.setattr(region._Compiled, "run", counted_run)
    caplog.set_level(logging.INFO, "primdnn.torch")
    torch.compiler.reset()
    torch.manual_seed(0)
    return seen


def compiled(function, dynamic=None, **options):
    return torch.compile(function, backend="primdnn", dynamic=dynamic, options=options)


def assert_same(ours, theirs, tolerance=2e-5, strides=True, least=1e-2):
    """The same types and strides. Floats may differ by a share of the largest, or of `least`."""
    pairs = list(zip(tree_leaves(ours), tree_leaves(theirs), strict=True))
    assert pairs
    for a, b in pairs:
        if not isinstance(b, torch.Tensor):
            assert a == b
            continue
        slack = 0
        if b.is_floating_point() and b.numel() and not b.is_meta:
            slack = tolerance * max(least, float(b.detach().nan_to_num(0, 0, 0).abs().max()))
        torch.testing.assert_close(a, b, rtol=0, atol=slack, equal_nan=True, check_stride=strides)
