"""The public enums. A member's string works wherever the member does.

Saved pickles of a member name this module, so all three can be imported from it.
"""

from enum import StrEnum

from primdnn.engine.tensor.data_type import DataType

__all__ = ["DataType", "PropKind", "Status"]


class Status(StrEnum):
    """What `PrimitiveDesc.init` found."""

    SUCCESS = "success"
    UNIMPLEMENTED = "unimplemented"
    INVALID_ARGUMENTS = "invalid_arguments"


class PropKind(StrEnum):
    """The direction of a problem. `backward` means every gradient."""

    FORWARD_TRAINING = "forward_training"
    FORWARD_INFERENCE = "forward_inference"
    BACKWARD_DATA = "backward_data"
    BACKWARD_WEIGHTS = "backward_weights"
    BACKWARD = "backward"

    @property
    def is_forward(self) -> bool:
        """Whether this is one of the two forward kinds."""
        return self.startswith("forward")
