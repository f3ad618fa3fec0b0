"""Deep-learning primitives for CPUs, modelled on oneDNN."""

import _thread
import ast as _ast
import os as _os
import sys as _sys
import time as _time

from primdnn import _threadpoolctl

__version__ = "0.1.0"


def _read_homes() -> dict[str, str]:
    """The module that defines each public name, as the stub beside this file declares."""
    with open(_os.path.join(__path__[0], "__init__.pyi"), encoding="utf-8") as stub:
        imports = [node for node in _ast.parse(stub.read()).body if type(node) is _ast.ImportFrom]
    return {alias.name: str(node.module) for node in imports for alias in node.names}


_HOMES = _read_homes()
__all__ = sorted(_HOMES)
# The threads that are importing a name.
_importers: list[int] = []


def __getattr__(name: str) -> object:
    """Imports a name on first use, so that a program pays only for the primitives that it runs."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    is_module = _HOMES[name] == __name__
    home = f"{__name__}.{name}" if is_module else _HOMES[name]
    _importers.append(_thread.get_ident())
    try:
        __import__(home)
    finally:
        _importers.remove(_thread.get_ident())
    value = globals()[name] = _sys.modules[home] if is_module else getattr(_sys.modules[home], name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _finish_imports() -> None:
    """A child that was forked during another thread's import would wait for it for ever."""
    deadline = _time.monotonic() + 30
    while {*_importers} - {_thread.get_ident()} and _time.monotonic() < deadline:
        _time.sleep(0.001)


_os.register_at_fork(before=_finish_imports)
_threadpoolctl.register(__version__)
if _os.environ.get("PRIMDNN_VERBOSE"):
    from primdnn import _verbose

    _verbose.install()
