"""One package per primitive: its descriptor, and its implementations in order."""
