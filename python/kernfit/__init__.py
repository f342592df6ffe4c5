"""Tunes CUDA kernels, and runs models with them. docs/deploy.md has examples."""

import importlib
from types import ModuleType

from kernfit._command import build, check, inspect, tasks, tune, verify
from kernfit._compile import compile as compile
from kernfit._errors import BrokenEnvironment, Error, InputError, Rejected
from kernfit._model import Model
from kernfit._runtime import Tensor
from kernfit._tune_kernel import run_kernel, tune_kernel

# Without `compile`, which would hide Python's own.
__all__ = [
    "BrokenEnvironment",
    "Error",
    "InputError",
    "Model",
    "Rejected",
    "Tensor",
    "build",
    "check",
    "inspect",
    "run_kernel",
    "tasks",
    "tune",
    "tune_kernel",
    "verify",
]


def __getattr__(name: str) -> ModuleType:
    """Submodules are imported on first use, since some need packages that kernfit does not."""
    if name in ("file_utils", "kernelbuilder", "onnxruntime", "util"):
        return importlib.import_module(f"kernfit.{name}")
    raise AttributeError(f"module 'kernfit' has no attribute '{name}'")
