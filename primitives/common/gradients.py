"""The rules of a backward pass through a primitive that has no weights."""

from primdnn.engine.enums import PropKind
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.tensor.memory_desc import MemoryDesc


def check_data_gradient(kind: str, prop_kind: PropKind, *gradients: MemoryDesc) -> None:
    """Raises for a direction that does not exist, or for integer gradients."""
    if prop_kind is PropKind.BACKWARD_WEIGHTS:
        raise UnimplementedError(f"prop_kind is {prop_kind}, but {kind} has no weights")
    for desc in gradients:
        if desc.dtype.is_integer:
            raise UnimplementedError(f"a gradient is {desc.dtype}, but it must be a float type")
