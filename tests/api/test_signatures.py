"""The public names and their signatures never change. `signatures.txt` may only grow.

After adding a name, `python tests/api/test_signatures.py` rewrites that file.
"""

import inspect
from enum import Enum
from pathlib import Path

import primdnn as dnn

SPECIAL = ("__call__", "__array__", "__dlpack__", "__dlpack_device__", "__enter__", "__len__")


def signature(function):
    found = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    text = str(found.replace(parameters=parameters, return_annotation=found.empty))
    return text.replace("<PropKind.FORWARD_INFERENCE: 'forward_inference'>", "'forward_inference'")


def describe(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif not inspect.isclass(value):
        yield name + (signature(value) if callable(value) else "")
    elif issubclass(value, BaseException | Enum | list) or value is dnn.Descriptor:
        yield name
    else:
        yield name + signature(value)
        members = {*dir(value), *inspect.get_annotations(value)}
        for member in [] if issubclass(value, dnn.Descriptor | tuple) else members:
            if member in SPECIAL or not member.startswith("_"):
                yield from describe(f"{name}.{member}", getattr(value, member, None))


def public_api():
    """`onnx` needs an extra, so it is not in `__all__`."""
    return sorted([*describe("primdnn", dnn), *describe("primdnn.onnx", dnn.onnx)])


def test_the_public_api_is_as_pinned():
    pinned = Path(__file__).with_name("signatures.txt").read_text().splitlines()
    assert public_api() == pinned


if __name__ == "__main__":
    Path(__file__).with_name("signatures.txt").write_text("\n".join(public_api()) + "\n")
