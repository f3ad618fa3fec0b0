"""Primitives that pick, place or rank elements. Each module has a descriptor and what runs it."""

from primdnn.primitives.indexing.append import AppendDesc, CopyRows
from primdnn.primitives.indexing.cumsum import CumsumDesc, ReferenceCumsum, VectorCumsum
from primdnn.primitives.indexing.gather import (
    GatherDesc,
    GatherElementsDesc,
    ReferenceGather,
    VectorGather,
)
from primdnn.primitives.indexing.gather_weights import (
    GatherWeightsDesc,
    NarrowColumns,
    ReferenceGatherWeights,
)
from primdnn.primitives.indexing.pad import PadDesc, ReferencePad, VectorPad
from primdnn.primitives.indexing.ranking import (
    ArgMaxDesc,
    ArgMinDesc,
    ReferenceArgMax,
    ReferenceTopK,
    TopKDesc,
    VectorArgMax,
    VectorTopK,
)
from primdnn.primitives.indexing.rotary import ReferenceRotary, RotaryDesc, VectorRotary
from primdnn.primitives.indexing.scatter import (
    ReferenceScatter,
    ScatterDesc,
    ScatterElementsDesc,
    VectorScatter,
)
from primdnn.primitives.indexing.select import ReferenceSelect, SelectDesc, VectorSelect

AppendDesc.implementations = (CopyRows,)
CumsumDesc.implementations = (VectorCumsum, ReferenceCumsum)
GatherDesc.implementations = GatherElementsDesc.implementations = (VectorGather, ReferenceGather)
GatherWeightsDesc.implementations = (NarrowColumns, ReferenceGatherWeights)
PadDesc.implementations = (VectorPad, ReferencePad)
ArgMaxDesc.implementations = ArgMinDesc.implementations = (VectorArgMax, ReferenceArgMax)
TopKDesc.implementations = (VectorTopK, ReferenceTopK)
RotaryDesc.implementations = (VectorRotary, ReferenceRotary)
ScatterDesc.implementations = ScatterElementsDesc.implementations = (
    VectorScatter,
    ReferenceScatter,
)
SelectDesc.implementations = (VectorSelect, ReferenceSelect)

__all__ = [
    "AppendDesc",
    "ArgMaxDesc",
    "ArgMinDesc",
    "CumsumDesc",
    "GatherDesc",
    "GatherElementsDesc",
    "GatherWeightsDesc",
    "PadDesc",
    "RotaryDesc",
    "ScatterDesc",
    "ScatterElementsDesc",
    "SelectDesc",
    "TopKDesc",
]
