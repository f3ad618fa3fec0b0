"""Chooses an implementation for a problem."""
