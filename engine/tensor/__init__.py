"""Data types, layouts, `MemoryDesc`, `Memory` and DLPack."""
