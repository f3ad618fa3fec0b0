"""The errors and the warning that the library raises."""

import inspect


class Error(Exception):
    """The base of every error that the library raises, other than `MemoryError`."""


class InvalidArgumentsError(Error, ValueError):
    """A value, a problem or an argument breaks a rule."""


class UnimplementedError(Error, NotImplementedError):
    """The request is valid, but nothing here can run it."""


class PerformanceWarning(UserWarning):
    """A primitive fell back to the slow reference implementation."""


def shown(value: object) -> str:
    """A user's value for a message: one line of bounded length."""
    try:
        text = " ".join(repr(value).split())
    except ValueError:  # an int with too many digits to print
        text = f"a huge {type(value).__name__}"
    return text if len(text) <= 120 else text[:117] + "..."


def printable(text: str) -> str:
    """Text with its control characters escaped, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def invalid(name: str, value: object, rule: str) -> InvalidArgumentsError:
    """The error for an argument whose value breaks a rule."""
    return InvalidArgumentsError(f"{name} is {shown(value)}, but {rule}")


def require(condition: object, reason: str) -> None:
    """Declines with this reason unless the condition holds."""
    if not condition:
        raise UnimplementedError(reason)


def callers_level() -> int:
    """The `stacklevel` at which a warning points to the user's own line."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("primdnn."):
        frame, level = frame.f_back, level + 1
    return level
