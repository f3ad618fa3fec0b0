"""The descriptors of the norms, and the problem that they share."""

from dataclasses import dataclass
from math import prod

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_prop_kind, parse_tensor
from primdnn.engine.describe.problem import Problem, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import invalid
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense
from primdnn.primitives.common.gradients import check_data_gradient


@dataclass(frozen=True, kw_only=True)
class NormDesc(Descriptor):
    """The fields that every norm has. `scale` and `shift` say whether there are such arguments."""

    parsers = {
        "prop_kind": parse_prop_kind,
        "src": parse_tensor,
        "epsilon": parse.number,
        "scale": parse.flag,
        "shift": parse.flag,
    }

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    src: MemoryDesc
    epsilon: float = 1e-5
    scale: bool = True
    shift: bool = True

    def _dims(self, least: int) -> Dims:
        if len(self.src.dims) < least:
            raise invalid("src", self.src, f"{self.kind} needs at least {least} dims")
        return self.src.dims


@dataclass(frozen=True, kw_only=True)
class LayerNormDesc(NormDesc):
    """Normalizes the last axis. `mean` and `variance` have the other dims.

    With `rms`, the mean is taken as 0, so `variance` is the mean square.
    """

    kind = "layer_norm"
    parsers = {**NormDesc.parsers, "rms": parse.flag}

    rms: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        dims = self._dims(1)
        return NormProblem(self, attr, len(dims) - 1, dims[:-1], rms=self.rms)


@dataclass(frozen=True, kw_only=True)
class BatchNormDesc(NormDesc):
    """Normalizes each channel. Inference reads `mean` and `variance`, and training writes them."""

    kind = "batch_norm"

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return NormProblem(self, attr, 1, self._dims(2)[1:2], across_batch=True)


@dataclass(frozen=True, kw_only=True)
class GroupNormDesc(NormDesc):
    """Normalizes each group of channels in each image. `mean` and `variance` are (N, groups)."""

    kind = "group_norm"
    parsers = {**NormDesc.parsers, "groups": parse.integer}

    groups: int

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        batch, channels = self._dims(2)[:2]
        if self.groups < 1 or channels % self.groups:
            raise invalid("groups", self.groups, f"it must be a divisor of the {channels} channels")
        return NormProblem(self, attr, 1, (batch, self.groups))


class NormProblem(Problem):
    """There are `statistics` means and variances, each of `length` elements.

    `scale` and `shift` run along `channel_axis`, which has `channels` elements.
    """

    def __init__(
        self,
        desc: NormDesc,
        attr: Attr,
        channel_axis: int,
        statistic_dims: Dims,
        *,
        rms: bool = False,
        across_batch: bool = False,
    ) -> None:
        prop_kind, src = PropKind(desc.prop_kind), desc.src
        dst = output_desc("dst", desc.dst, src.dims, src.dtype)
        if not 0 <= desc.epsilon < 1e38:
            raise invalid("epsilon", desc.epsilon, "it must be finite, and not negative")
        self.dims, self.epsilon, self.rms = src.dims, desc.epsilon, rms
        self.channel_axis, self.channels = channel_axis, src.dims[channel_axis]
        self.across_batch, self.is_forward = across_batch, prop_kind.is_forward
        self.statistics = prod(statistic_dims)
        self.length = src.size // (self.statistics or 1)
        self.reads_statistics = across_batch and prop_kind is PropKind.FORWARD_INFERENCE

        moments = dict.fromkeys(("mean", "variance"), dense(statistic_dims, F32))
        vector = dense((self.channels,), F32)
        scale, shift = (vector if desc.scale else None), (vector if desc.shift else None)
        inputs, outputs = {"src": src, "scale": scale}, dict[str, MemoryDesc | None]()
        if self.is_forward:
            inputs |= {"shift": shift, **(moments if self.reads_statistics else {})}
            outputs |= {"dst": dst, **(moments if prop_kind is PropKind.FORWARD_TRAINING else {})}
        else:
            check_data_gradient(desc.kind, prop_kind, src, dst)
            inputs |= {**moments, "diff_dst": dst}
            outputs["diff_src"] = src
            if prop_kind is PropKind.BACKWARD:
                outputs |= {"diff_scale": scale, "diff_shift": shift}
        in_place = [("dst", "src"), ("diff_src", "diff_dst")]
        super().__init__(attr, inputs, outputs, post_ops=self.is_forward, in_place=in_place)
