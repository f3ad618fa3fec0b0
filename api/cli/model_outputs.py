"""The outputs of `primdnn run`: named, compared and saved."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .problem import InputError, quote

Arrays = dict[str, NDArray[Any]]


def as_arrays(named: Iterable[tuple[Any, Any]]) -> Arrays:
    """Every array by name. A sequence or a map gives NAME/0, NAME/1 and so on, or its keys."""
    arrays: Arrays = {}
    for name, value in named:
        if isinstance(value, list | dict):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            arrays |= as_arrays((f"{name}/{key}", part) for key, part in parts)
        elif value is not None:
            arrays[name] = np.asarray(value)
    return arrays


def largest_difference(ours: Arrays, theirs: Arrays) -> float:
    """Infinite where the shapes or strings differ, or where only one side has a NaN."""
    if {n: a.shape for n, a in ours.items()} != {n: a.shape for n, a in theirs.items()}:
        return np.inf
    return max((_difference(array, theirs[name]) for name, array in ours.items()), default=0.0)


def _difference(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    if ours.dtype.kind in "OUS":
        return 0.0 if np.array_equal(ours, theirs) else np.inf
    a, b = ours.astype(np.float64).ravel(), theirs.astype(np.float64).ravel()
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    largest = float(np.abs(a[differs] - b[differs]).max(initial=0))
    return np.inf if np.isnan(largest) else largest


def check_writable(path: Path) -> None:
    """Refuse a file that could not be written, before any time is spent on the model."""
    if not path.parent.is_dir():
        raise InputError(f"--output {quote(str(path))}: its folder does not exist")
    if path.suffix.lower() != ".npz":
        raise InputError(f"--output {quote(str(path))} must end in .npz")


def write_npz(path: Path, arrays: Arrays) -> None:
    """`np.savez` takes names as keywords, so it could not save an output that is named `file`."""
    try:
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in arrays.items():
                # The format holds neither Python's strings nor narrow floats such as bf16.
                dtype: Any = {"O": str, "V": np.float32}.get(array.dtype.kind, array.dtype)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array.astype(dtype, copy=False), allow_pickle=False)
    except OSError as error:
        raise InputError(f"--output {quote(str(path))}: {error.strerror}") from None
