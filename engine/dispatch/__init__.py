"""Chooses an implementation for a problem."""

from primdnn.engine.dispatch.selection import Selection, select

__all__ = ["Selection", "select"]
