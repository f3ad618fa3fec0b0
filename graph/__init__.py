"""Whole models: a graph of primitives, its rewrites, and its plans for each shape."""
