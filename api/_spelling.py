"""Any descriptor as one word of a log line, for what oneDNN's notation cannot express.

The word is JSON with `;` for each comma and `'` for each quote, since commas part a line's fields.
An object is written as {type's name: {field: value}}, without the fields that have their defaults.
"""

import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import Any

from primdnn.engine.describe.attr import Attr, PostOp
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.errors import Error, InvalidArgumentsError, shown
from primdnn.engine.pickles import load_descriptors
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense

_TO_WORD, _TO_JSON = str.maketrans(',"', ";'"), str.maketrans(";'", ',"')


def changed_fields(value: Any) -> dict[str, Any]:
    """The fields of a dataclass that differ from their defaults."""
    fields = (field for field in dataclasses.fields(value) if field.init)
    return {f.name: getattr(value, f.name) for f in fields if getattr(value, f.name) != f.default}


def spelled(desc: Descriptor, attr: Attr) -> str:
    """The word for a descriptor and its attributes."""
    return json.dumps([desc, attr], default=_as_json, separators=(",", ":")).translate(_TO_WORD)


def read_spelled(word: str) -> tuple[Descriptor, Attr]:
    """The inverse of `spelled`. Everything is built through its constructor's checks."""
    try:
        desc, attr = json.loads(word.translate(_TO_JSON), object_hook=_from_json)
        if isinstance(desc, Descriptor) and isinstance(attr, Attr):
            return desc, attr
    except Error:
        raise
    except (KeyError, ValueError, TypeError, RecursionError):
        pass
    raise InvalidArgumentsError(f"{shown(word)} does not spell a descriptor of this release")


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if not isinstance(value, MemoryDesc):
        return {type(value).__name__: changed_fields(value)}
    fields: dict[str, Any] = {"dims": value.dims, "dtype": value.dtype}
    if value.strides is None:  # a packed layout belongs to one CPU, so the reader chooses again
        fields["layout"] = "any" if value.packing else value.layout
    elif value != dense(value.dims, value.dtype):
        fields["strides"] = value.strides
    return {"MemoryDesc": fields}


def _from_json(entries: dict[str, Any]) -> Any:
    name = next(iter(entries), "")
    if not name[:1].isupper():
        return entries
    return _types()[name](**entries[name])


@functools.cache
def _types() -> dict[str, Any]:
    return {each.__name__: each for each in (MemoryDesc, Attr, PostOp, *load_descriptors())}
