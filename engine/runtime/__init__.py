"""Runs programs: primitives, streams, plans and events."""
