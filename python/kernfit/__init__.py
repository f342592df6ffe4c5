"""Tunes CUDA kernels, and runs models with them. docs/deploy.md has examples."""

from kernfit._command import build, check, inspect, tasks, tune, verify
from kernfit._errors import BrokenEnvironment, Error, InputError, Rejected
from kernfit._model import Model, Tensor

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
    "tasks",
    "tune",
    "verify",
]
