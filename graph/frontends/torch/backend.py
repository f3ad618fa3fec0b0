"""Takes the graph that Dynamo captured to ATen's operators, and hands those to the regions."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import default_partition
from torch._guards import TracingContext

from primdnn.graph.frontends.torch import respelling
from primdnn.graph.frontends.torch.interpolation import keep_interpolation_whole
from primdnn.graph.frontends.torch.partition import Partition
from primdnn.graph.frontends.torch.region import Options, Region

Function = Callable[..., Any]


def _weights_of(module: Any) -> set[str]:
    """The names of the inputs that Dynamo found in a module, and that the graph does not write."""
    if (context := TracingContext.try_get()) is None:
        return set()
    facts, inputs = context.fw_metadata, module.graph.find_nodes(op="placeholder")
    unwritten = {*facts.static_input_indices} - {*facts.mutated_inp_runtime_indices}
    return {node.name for index, node in enumerate(inputs) if index in unwritten}


class _Compilers:
    """What `aot_autograd` calls for one captured graph. The forward pass comes first."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._first_saved: int | None = None
        self._loose: Collection[str] = ()

    def split(self, joint: Any, inputs: Any, *, num_fwd_outputs: int, **others: Any) -> Any:
        respelling.save_less(joint.graph)
        self._first_saved = num_fwd_outputs
        return default_partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **others)

    def inference(self, module: Any, examples: Sequence[Any]) -> Function:
        return self._callable(module, self._partition(module, None, ()), _weights_of(module))

    def forward(self, module: Any, examples: Sequence[Any]) -> Function:
        partition = self._partition(module, self._first_saved, ())
        self._loose = partition.loose_outputs
        return self._callable(module, partition, ())

    def backward(self, module: Any, examples: Sequence[Any]) -> Function:
        return self._callable(module, self._partition(module, None, self._loose), ())

    @staticmethod
    def _partition(module: Any, first_saved: int | None, loose: Collection[str]) -> Partition:
        respelling.draw_dropout_apart(module.graph)
        return Partition(module.graph, first_saved, loose)

    def _callable(self, module: Any, partition: Partition, weights: Collection[str]) -> Function:
        graph = partition.rebuilt(lambda piece: Region(piece, weights, self._options).run)
        boxed: Function = make_boxed_func(torch.fx.GraphModule(module, graph).forward)
        return boxed


def compile_graph(module: Any, examples: Sequence[Any], options: Options) -> Function:
    """A function that does what the captured graph does, gradients included."""
    keep_interpolation_whole(module)
    compilers = _Compilers(options)
    compiled: Function = aot_autograd(
        inference_compiler=compilers.inference,
        fw_compiler=compilers.forward,
        bw_compiler=compilers.backward,
        partition_fn=compilers.split,
    )(module, examples)
    return compiled
