"""ONNX Runtime's functions, and the switch that puts this package in its place."""

import sys
from importlib import import_module

CPU_PROVIDER = "CPUExecutionProvider"


def replace_onnxruntime() -> None:
    """Makes `import onnxruntime` give `primdnn.onnx`. Call it before importing the program."""
    for module in ("", ".capi", ".capi.onnxruntime_pybind11_state"):
        sys.modules[f"onnxruntime{module}"] = import_module(f"primdnn.onnx{module}")


def get_available_providers() -> list[str]:
    """Only the CPU's."""
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """Only the CPU's."""
    return [CPU_PROVIDER]


def get_device() -> str:
    """Always "CPU"."""
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: nothing is logged."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect: nothing is logged."""


def disable_telemetry_events() -> None:
    """Has no effect: there is no telemetry."""


def enable_telemetry_events() -> None:
    """Has no effect: there is no telemetry."""
