"""Recurrent layers: LSTM, GRU and plain ones."""

from primdnn.primitives.rnn.backward import FusedBackward
from primdnn.primitives.rnn.descriptor import RnnDesc
from primdnn.primitives.rnn.forward import FusedForward
from primdnn.primitives.rnn.reference import ReferenceRnn

RnnDesc.implementations = (FusedForward, FusedBackward, ReferenceRnn)

__all__ = ["RnnDesc"]
