"""`QuantizedTensor`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from primdnn.engine import parse
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.runtime.binding import as_memory
from primdnn.engine.tensor.data_type import DataType, data_type
from primdnn.engine.tensor.memory import Array


@dataclass(eq=False)
class QuantizedTensor:
    """An array of codes, and the real range that they cover. It unpacks as a triple.

    Each operator checks the codes' type. As in MXNet, `min` and `max` may be arrays of one element.
    """

    data: Array
    min: float
    max: float

    def __post_init__(self) -> None:
        self.data = as_array("data", self.data)
        self.min, self.max = parse_range(self.min, self.max)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.min, self.max))


def as_array(name: str, tensor: Any) -> Array:
    """An array as it is, or a view of another tensor."""
    return tensor if isinstance(tensor, np.ndarray) else as_memory(name, tensor).numpy()


def codes_of(name: str, q: QuantizedTensor, types: Collection[DataType]) -> Array:
    """The data of `q`, which must have one of these types."""
    data = as_array(name, parse.instance_of(QuantizedTensor)(name, q).data)
    if all(data.dtype != dtype.numpy for dtype in types):
        raise InvalidArgumentsError(
            f"{name} holds {data.dtype}, but it must be {' or '.join(types)}"
        )
    return data


def type_of(array: Array) -> DataType:
    """The element type."""
    return data_type("the array's dtype", array.dtype)


def parse_range(low: Any, high: Any) -> tuple[float, float]:
    """Two finite numbers in order."""
    low, high = _parse_end("min", low), _parse_end("max", high)
    if low > high:
        raise invalid("min", low, f"it may not be above max, which is {high}")
    return low, high


def _parse_end(name: str, value: Any) -> float:
    end = parse.number(name, value[0] if getattr(value, "shape", None) == (1,) else value)
    if abs(end) > float(np.finfo(np.float32).max):
        raise invalid(name, value, "it must be finite in f32")
    return end
