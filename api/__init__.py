"""Deep-learning primitives for CPUs, modelled on oneDNN."""

import _thread
import os as _os
import time as _time

import lazy_loader as _lazy_loader

from primdnn import _threadpoolctl

__version__ = "0.1.0"


# A name is imported on first use, so that a program pays only for the primitives that it runs.
_load, _, _names = _lazy_loader.attach_stub(__name__, __file__)
# `import *` must work without any extra.
__all__ = [name for name in _names if name != "onnx"]
# The threads that are importing a name.
_importers: list[int] = []


def __getattr__(name: str) -> object:
    _importers.append(_thread.get_ident())
    try:
        value = globals()[name] = _load(name)
    except ImportError as error:
        if error.name != name:
            raise
        # A part whose extra is not installed is absent, so that `hasattr` can ask for it.
        raise AttributeError(error.msg) from None
    finally:
        _importers.remove(_thread.get_ident())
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
