"""Reads a model from a path, bytes or a message, and says what is wrong with one that it cannot."""

import os
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError, EncodeError

from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, invalid, shown
from primdnn.graph.frontends.onnx.functions import Inliner
from primdnn.graph.frontends.onnx.messages import messages
from primdnn.graph.frontends.onnx.source import SourceGraph
from primdnn.graph.frontends.onnx.tensors import TensorReader

# With functions expanded. Protobuf itself limits a file to 2 GiB, and subgraphs to 32 levels.
MAX_NODES = 1_000_000
MAX_FUNCTION_DEPTH = 64
# What other files that people mistake for a model hold, and at which byte.
_SIGNATURES = (
    (0, b"version https://git-lfs", "a Git LFS pointer: fetch the model with `git lfs pull`"),
    (0, b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint: export it to ONNX first"),
    (0, b"\x80\x02", "a pickle, such as a PyTorch checkpoint: export it to ONNX first"),
    (0, b"\x80\x04", "a pickle, such as a PyTorch checkpoint: export it to ONNX first"),
    (8, b'{"', "a safetensors checkpoint, which has weights but no graph"),
    (0, b"GGUF", "a GGUF file"),
    (4, b"ORTM", "in ONNX Runtime's own .ort format: use the .onnx file that it was made from"),
    (4, b"TFL3", "a TensorFlow Lite model"),
    (0, b"\x1f\x8b", "compressed with gzip: unpack it first"),
    (0, b"<", "a web page or other markup, as a failed download leaves"),
)


class Origin(NamedTuple):
    """Where a model can be read again: its file, or else its bytes."""

    path: Path | None
    data: bytes | None = None

    @classmethod
    def of(cls, source: Any) -> "Origin":
        """From what a user passes."""
        if isinstance(source, str | os.PathLike):
            return cls(Path(source).absolute())
        if isinstance(source, messages.ModelProto):
            return cls(None, source.SerializeToString())
        if isinstance(source, bytes | bytearray | memoryview):
            return cls(None, bytes(source))
        raise invalid("source", source, "it must be a path, bytes or a ModelProto")

    def stamp(self) -> object:
        """Something that changes when the file does."""
        try:
            status = self.path and self.path.stat()
        except (OSError, ValueError):
            return None
        return status and (status.st_size, status.st_mtime_ns)


class Metadata(NamedTuple):
    """What a file says about itself, under ONNX Runtime's names."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class SourceModel(NamedTuple):
    """A whole file. `opsets` has the version of each domain, of which "" is the default one."""

    graph: SourceGraph
    opsets: dict[str, int]
    ir_version: int
    metadata: Metadata


def read_model(origin: Origin) -> SourceModel:
    """Takes the weights out of the message, which is then dropped."""
    proto = _parse(origin)
    _check_size(proto)
    try:
        if proto.functions:
            Inliner(proto).inline()
        graph = SourceGraph(proto.graph, TensorReader(origin.path))
    except (InvalidArgumentsError, UnimplementedError):
        raise
    except RecursionError:
        raise UnimplementedError("the model's functions nest their graphs too deeply") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InvalidArgumentsError(f"the model is malformed: {error}") from None
    if graph.outer:
        raise InvalidArgumentsError(
            f"the graph uses {shown(graph.outer[0])}, which nothing defines"
        )
    opsets = {"" if o.domain == "ai.onnx" else o.domain: o.version for o in proto.opset_import}
    properties = {entry.key: entry.value for entry in proto.metadata_props}
    names = (proto.producer_name, proto.graph.name, proto.domain)
    metadata = Metadata(
        *names, proto.doc_string, proto.graph.doc_string, proto.model_version, properties
    )
    return SourceModel(graph, opsets, proto.ir_version, metadata)


def self_contained(origin: Origin) -> bytes:
    """The model as bytes that hold its external data too."""
    if origin.data is not None:
        return origin.data
    from onnx import numpy_helper

    proto, tensors = _parse(origin), TensorReader(origin.path)
    graphs = [proto.graph, *(a.g for n in _nested(proto.graph.node) for a in n.attribute)]
    held = [a.t for node in _nested(proto.graph.node) for a in node.attribute]
    for tensor in [*held, *(each for graph in graphs for each in graph.initializer)]:
        if tensor.data_location == messages.TensorProto.EXTERNAL:
            tensor.CopyFrom(numpy_helper.from_array(tensors.read(tensor), tensor.name))
    try:
        return bytes(proto.SerializeToString())
    except (ValueError, EncodeError):
        raise UnimplementedError("a model of over 2 GiB cannot be pickled: send its path") from None


def _parse(origin: Origin) -> Any:
    name = "the model's data" if origin.path is None else shown(str(origin.path))
    data = origin.data or b""
    if origin.path is not None:
        try:
            if not origin.path.is_file() or origin.path.stat().st_size >= 1 << 31:
                cause = "is not a file of under 2 GiB" if origin.path.exists() else "does not exist"
                raise InvalidArgumentsError(f"{name} {cause}")
            data = origin.path.read_bytes()
        except OSError as error:
            raise InvalidArgumentsError(f"cannot read {name}: {error.strerror}") from None
    for offset, signature, what in _SIGNATURES:
        if data.startswith(signature, offset) and not data.startswith(b"\x08"):
            raise InvalidArgumentsError(f"{name} is not an ONNX model, but {what}")
    try:
        proto = messages.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        causes = "is truncated or damaged, nests its graphs too deeply, or is not an ONNX model"
        raise InvalidArgumentsError(f"{name} {causes}") from None
    if not proto.HasField("graph") or not proto.opset_import:
        cause = "is truncated, or is not an ONNX model: it lacks a graph or an opset"
        raise InvalidArgumentsError(f"{name} {cause if data else 'is empty'}")
    return proto


def _nested(nodes: Iterable[Any]) -> Iterator[Any]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.type == messages.AttributeProto.GRAPH:
                yield from _nested(attribute.g.node)


def _check_size(proto: Any) -> None:
    """Counts the nodes as if every function were expanded, without expanding any."""
    calls = {
        (f.domain, f.name, f.overload): [(n.domain, n.op_type, n.overload) for n in _nested(f.node)]
        for f in proto.functions
    }
    counts: dict[tuple[str, str, str], int] = {}
    depths: dict[tuple[str, str, str], int] = {}
    try:
        for function in TopologicalSorter(calls).static_order():
            called = calls.get(function, [])
            counts[function] = min(1 + sum(counts[each] for each in called), MAX_NODES + 1)
            depths[function] = max((depths[each] + 1 for each in called), default=0)
    except CycleError as error:
        raise InvalidArgumentsError(f"function {shown(error.args[1][0][1])} is recursive") from None
    if max(depths.values(), default=0) > MAX_FUNCTION_DEPTH:
        raise UnimplementedError(f"functions nest deeper than the limit of {MAX_FUNCTION_DEPTH}")
    count = len(proto.graph.node)
    if calls and count <= MAX_NODES:
        count = sum(
            counts.get((n.domain, n.op_type, n.overload), 1) for n in _nested(proto.graph.node)
        )
    if count > MAX_NODES:
        raise UnimplementedError(f"the model has more nodes than the limit of {MAX_NODES}")
