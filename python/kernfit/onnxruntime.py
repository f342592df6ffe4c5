"""kernfit as an execution provider of ONNX Runtime. docs/onnxruntime.md has examples."""

import importlib
import json
import os
import subprocess
import threading
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from kernfit import _command
from kernfit._errors import BrokenEnvironment
from kernfit._install import installed
from kernfit._model import _gpu_number

__all__ = ["PROVIDER", "library_path", "session"]

PROVIDER = "KernfitExecutionProvider"

_LEAST_RELEASE = (1, 24)
# ONNX Runtime's rewrites that come before the provider is asked, and change its layers.
_REWRITES = ("TransposeOptimizer", "MatMulAddFusion", "ConvBNFusion", "ConvAddFusion", "ConvMulFusion")
_registering = threading.Lock()


def library_path() -> str:
    """The plug-in, for onnxruntime.register_execution_provider_library."""
    try:
        return str(installed("lib/libkernfit_onnxruntime.so"))
    except BrokenEnvironment:
        raise BrokenEnvironment(
            "this kernfit was built without the provider for ONNX Runtime, for lack of that project's "
            "headers; docs/onnxruntime.md says how to get them"
        ) from None


def _onnxruntime() -> ModuleType:
    try:
        ort = importlib.import_module("onnxruntime")
    except ImportError as error:
        raise BrokenEnvironment(f"{error}; run: pip install 'kernfit[onnxruntime]'") from error
    if tuple(map(int, ort.__version__.split(".")[:2])) < _LEAST_RELEASE:
        raise BrokenEnvironment(f"kernfit needs ONNX Runtime 1.24 or later, and this is {ort.__version__}")
    return ort


def _device(ort: ModuleType, number: int) -> object:
    def listed() -> list[Any]:
        return [device for device in ort.get_ep_devices() if device.ep_name == PROVIDER]

    with _registering:
        if not listed():
            ort.register_execution_provider_library(PROVIDER, library_path())
    for device in listed():
        if int(device.ep_metadata.get("cuda_device_id", 0)) == number:
            return device
    raise BrokenEnvironment(f"there is no GPU {number}")


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={_text(shape)}" for name, shape in value.items())
    if isinstance(value, tuple | list):
        is_named = any("=" in str(each) for each in value)
        return ("," if is_named else "x").join(map(_text, value))
    return _command._text("a size", int(value) if isinstance(value, bool) else value)


def _is_split(model: str | bytes, options: dict[str, str]) -> bool:
    """Whether kernfit is known to leave some nodes to other providers."""
    if isinstance(model, bytes):
        return False
    flags = [f"--batch={options['batch']}"] if "batch" in options else []
    flags += [f"--shape={options['shape']}"] if "shape" in options else []
    try:
        # Its notes and errors are the provider's to give.
        command = [str(installed("bin/kernfit")), "tasks", "--json", *flags, "--", model]
        return not json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["buildable"]
    except (subprocess.CalledProcessError, BrokenEnvironment):
        return False


def session(
    model: str | os.PathLike[str] | bytes,
    sess_options: Any = None,  # noqa: ANN401
    *,
    dtype: str | None = None,
    log: str | os.PathLike[str] | None = None,
    time: str | float | None = None,
    allow_untuned: bool = False,
    emulate: bool = False,
    device: object = 0,
    context: str | os.PathLike[str] | None = None,
    **options: object,
) -> Any:  # noqa: ANN401
    """An onnxruntime.InferenceSession in which kernfit runs what it can build, and the CPU the rest.

    Kernels come from `log`. Layers that it lacks are tuned first if there is a `time`, get predicted kernels
    and a warning with `allow_untuned`, and are an error otherwise. `context` is where to write an EPContext
    model. Further keywords are the provider's other options, such as batch="1..32". The provider is added
    to `sess_options`, so those serve one session only.
    """
    ort = _onnxruntime()
    model = model if isinstance(model, bytes) else os.fspath(model)
    options |= {"dtype": dtype, "log": log, "time": time, "allow_untuned": allow_untuned, "emulate": emulate}
    texts = {key: _text(value) for key, value in options.items() if value is not None}
    chosen = _device(ort, _gpu_number(device))
    sess_options = sess_options or ort.SessionOptions()
    levels = ort.GraphOptimizationLevel
    # ONNX Runtime's rewrites would make other workloads than those that `kernfit tune` has logged. A split
    # model needs some all the same, since folding gives the shapes between its parts.
    if sess_options.graph_optimization_level == levels.ORT_ENABLE_ALL and not _is_split(model, texts):
        sess_options.graph_optimization_level = levels.ORT_DISABLE_ALL
    if context is not None:
        sess_options.add_session_config_entry("ep.context_enable", "1")
        sess_options.add_session_config_entry("ep.context_file_path", os.fspath(context))
    sess_options.add_provider_for_devices([chosen], texts)
    # The fallback would answer an error with a session on the CPU alone.
    return ort.InferenceSession(model, sess_options, enable_fallback=False, disabled_optimizers=_REWRITES)
