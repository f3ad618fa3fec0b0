"""docs/primitives.md against the real dispatch. Run this file to write the table anew."""

import itertools
import re
from pathlib import Path

import primdnn as dnn
from primdnn.engine.jobs.isa import AVAILABLE
from primdnn.engine.tensor.data_type import ELEMENT_TYPES

WINOGRAD = {"winograd_f23", "winograd_f43"}
NARROW = {"narrow_gemm", "narrow_gemv"}
# It needs a type of weights and an instruction set that the table does not list.
IN_WORDS = {"narrow_bf16"}
PAGE = Path(__file__).parents[1] / "docs/primitives.md"
DIRECTIONS = {"forward_training": "forward", **{d: d for d in dnn.PropKind if not d.is_forward}}
# The type of the weights that goes with each type of source.
WEIGHT_TYPES = {dtype: dtype for dtype in ELEMENT_TYPES} | {"u8": "s8"}
IMAGE, MATRIX = (2, 32, 14, 14), (40, 64)
POOLS = ("max", "avg_include_padding")


def samples(dtype, layout):
    """Descriptors and their fields, varied enough to reach every implementation."""

    def tensor(dims, layout=None):
        return dnn.MemoryDesc(dims, dtype, layout)

    def weights(*dims):
        return dnn.MemoryDesc(dims, WEIGHT_TYPES[dtype], "any")

    image, matrix = tensor(IMAGE, layout), tensor(MATRIX)
    boxes = {"src": image, "rois": dnn.MemoryDesc((3, 5)), "output_size": 2}
    for descriptor in (dnn.ConvolutionDesc, dnn.DeconvolutionDesc):
        for strides in (1, 2):
            yield descriptor, {"src": image, "weights": weights(32, 32, 3, 3), "strides": strides}
        pixel, plain = tensor((1, 4, 1, 1)), dnn.MemoryDesc((4, 4, 1, 1), WEIGHT_TYPES[dtype])
        yield descriptor, {"src": pixel, "weights": plain, "dst": pixel}
        plain = dnn.MemoryDesc((32, 32, 3, 3), WEIGHT_TYPES[dtype])
        yield descriptor, {"src": image, "weights": plain}
        yield (
            descriptor,
            {"src": image, "weights": weights(32, 1, 3, 3), "groups": 32, "strides": 2},
        )
        for groups in (8, 32):
            filters = weights(32, 32 // groups, 3, 3)
            yield descriptor, {"src": image, "weights": filters, "groups": groups}
    for src in (matrix, tensor((1, 64))):
        for given in (weights(64, 48), dnn.MemoryDesc((64, 48), WEIGHT_TYPES[dtype])):
            yield dnn.MatmulDesc, {"src": src, "weights": given}
            yield dnn.InnerProductDesc, {"src": src, "weights": given.permute((1, 0))}
    for src in (tensor((3, 8)), tensor((3, 8), "ba")):
        for weights_type in (WEIGHT_TYPES.get(dtype, dtype), "s4"):
            given = dnn.MemoryDesc((8, 4), weights_type)
            yield dnn.MatmulDesc, {"src": src, "weights": given, "quantize_src": True}
            yield dnn.InnerProductDesc, {"src": src, "weights": given.permute((1, 0))}
    for size in (3, 7, 1):
        yield (
            dnn.AdaptivePoolingDesc,
            {"src": image, "dst": tensor((2, 32, size, size)), "output_size": size},
        )
    yield dnn.AttentionDesc, dict.fromkeys(("query", "key", "value"), tensor(IMAGE))
    cache = dict.fromkeys(("key", "value"), tensor(IMAGE))
    yield dnn.AttentionDesc, {"query": tensor((2, 32, 1, 14)), **cache}
    recurrent = {"weights": tensor((1, 32, 64), "any"), "weights_state": tensor((1, 32, 8), "any")}
    yield dnn.RnnDesc, {"src": tensor((5, 2, 64)), "algorithm": "lstm", **recurrent}
    for algorithm, kernel in itertools.product(POOLS, (3, 14)):
        yield dnn.PoolingDesc, {"src": image, "algorithm": algorithm, "kernel": kernel}
    yield dnn.PoolingDesc, {"src": image, "dst": image, "algorithm": POOLS[1], "kernel": 1}
    yield dnn.RoiPoolingDesc, {**boxes, "algorithm": "max"}
    yield dnn.RoiAlignDesc, {**boxes, "algorithm": "avg"}
    for algorithm in ("nearest", "linear"):
        yield dnn.ResamplingDesc, {"src": image, "algorithm": algorithm, "output_size": 20}
    yield dnn.EltwiseDesc, {"src": image, "algorithm": "relu"}
    yield dnn.BinaryDesc, {"src0": image, "src1": image, "algorithm": "add"}
    yield dnn.PreluDesc, {"src": image, "weights": tensor((32, 1, 1))}
    yield dnn.SumDesc, {"srcs": [image, image]}
    for axis in (1, -1):
        yield dnn.SoftmaxDesc, {"src": image, "axis": axis}
        yield dnn.ReductionDesc, {"src": image, "algorithm": "sum", "axes": axis}
    yield dnn.LayerNormDesc, {"src": matrix}
    yield dnn.BatchNormDesc, {"src": image}
    yield dnn.GroupNormDesc, {"src": image, "groups": 4}
    yield dnn.LrnDesc, {"src": image, "size": 5}
    yield dnn.ShuffleDesc, {"src": image, "groups": 4}
    yield dnn.ReorderDesc, {"src": image, "dst": tensor(IMAGE)}
    yield dnn.CastDesc, {"src": image, "dst": tensor(IMAGE)}
    yield dnn.TransposeDesc, {"src": image}
    yield dnn.ReshapeDesc, {"src": image, "shape": (-1,)}
    yield dnn.ConcatDesc, {"srcs": [image, image], "axis": 1}
    yield dnn.SelectDesc, {"condition": dnn.MemoryDesc(IMAGE, "bool"), "src0": image, "src1": image}
    places = {"src": image, "indices": dnn.MemoryDesc(IMAGE, "s64")}
    yield dnn.GatherDesc, places
    yield dnn.GatherElementsDesc, places
    yield dnn.GatherWeightsDesc, {"weights": matrix, "indices": places["indices"]}
    yield dnn.ScatterDesc, {"src": image, "indices": dnn.MemoryDesc((2,), "s64"), "updates": image}
    yield dnn.ScatterElementsDesc, {**places, "updates": image}
    yield dnn.PadDesc, {"src": image, "padding": 1}
    yield dnn.RotaryDesc, {"src": image, "cos": tensor((14, 7)), "sin": tensor((14, 7))}
    for descriptor in (dnn.CumsumDesc, dnn.ArgMaxDesc, dnn.ArgMinDesc):
        yield descriptor, {"src": image, "axis": 1}
    yield dnn.TopKDesc, {"src": image, "k": 3}


def dispatch(engine):
    """{descriptor: {direction: {type: the techniques that accept some sample}}}"""
    found = {}
    for dtype, layout in itertools.product(WEIGHT_TYPES, ("nhwc", "nchw")):
        for descriptor, fields in samples(dtype, layout):
            has_directions = "prop_kind" in descriptor.__dataclass_fields__
            hint = None
            for prop_kind, direction in list(DIRECTIONS.items())[: None if has_directions else 1]:
                desc = descriptor(**fields, **{"prop_kind": prop_kind} if has_directions else {})
                pd = dnn.PrimitiveDesc(engine, desc, hint=hint)
                hint = hint or (pd if pd.init() == "success" else None)
                # Where `backward` writes only diff_src, it is another name for `backward_data`.
                if pd.init() == "success" and (
                    direction != "backward" or {"diff_scale", "diff_weights"} & {*pd.args}
                ):
                    by_type = found.setdefault(descriptor, {}).setdefault(direction, {})
                    names = {each.impl_name.partition(":")[0] for each in pd.implementations()}
                    by_type.setdefault(dtype, set()).update(names)
    return found


def table(found):
    lines = ["| Primitive | Direction | Types | Implementations |", "|---|---|---|---|"]
    for descriptor, directions in found.items():
        for direction, by_type in directions.items():
            types_by_names = {}
            for dtype, names in by_type.items():
                text = ", ".join(f"`{name}`" for name in sorted(names - {"ref"})) or "only `ref`"
                types_by_names.setdefault(text, []).append(dtype)
            for text, types in types_by_names.items():
                lines.append(f"| {descriptor.kind} | {direction} | {', '.join(types)} | {text} |")
    return "\n".join(lines)


def test_the_table_is_the_dispatch_and_leaves_nothing_out(engine):
    found = dispatch(engine)
    page = PAGE.read_text()
    if AVAILABLE[engine.isa].int8_source is dnn.DataType("s8"):
        # The page says in words that these have no Winograd.
        for descriptor in (dnn.ConvolutionDesc, dnn.DeconvolutionDesc):
            for by_type in found[descriptor].values():
                for dtype in by_type.keys() & {"s8", "u8"}:
                    assert not by_type[dtype] & WINOGRAD
                    by_type[dtype] |= WINOGRAD
    if "gemm_bf16" in AVAILABLE[engine.isa].kernels:
        # Likewise, these leave a product of two bf16 tensors to their own instructions.
        for by_type in found[dnn.InnerProductDesc].values():
            by_type["bf16"] |= by_type["f16"] & NARROW
    assert f"\n\n{table(found)}\n\n" in page, "run this file to update the table"
    public = [getattr(dnn, name) for name in dnn.__all__]
    descriptors = [kind for kind in public if hasattr(kind, "kind") and hasattr(kind, "parsers")]
    assert set(found) == set(descriptors)
    for descriptor, directions in found.items():
        each = [names for by_type in directions.values() for names in by_type.values()]
        assert all("ref" in names for names in each)
        assert set().union(*each) == {kind.name for kind in descriptor.implementations} - IN_WORDS


if __name__ == "__main__":
    rows = table(dispatch(dnn.Engine(isa="generic")))
    PAGE.write_text(re.sub(r"(?m)(^\|.*\n)+", rows + "\n", PAGE.read_text()))
