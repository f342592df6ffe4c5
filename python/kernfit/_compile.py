"""From a PyTorch module or an ONNX file to a loaded Model, tuning only what has not been tuned."""

import contextlib
import hashlib
import importlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kernfit._command import build, tasks, tune, words_of
from kernfit._errors import BrokenEnvironment, InputError, Rejected
from kernfit._model import Model
from kernfit._runtime import Array

# Flags of `tune` that `build` lacks, and those that decide which layers a model has.
_SEARCH_FLAGS = "compile_timeout family jobs seed strategy time trial_timeout trials verbose"
_MODEL_FLAGS = (
    "accumulate also_shape batch dtype image_mean image_scale image_size input layer_dtype nms_boxes "
    "nms_data samples shape"
)
# The emulator needs some architecture, and this one has every type but fp8.
_EMULATED_TARGET = "sm_80"


def _cache_folder() -> Path:
    given = Path(os.environ.get("XDG_CACHE_HOME", ""))
    folder = (given if given.is_absolute() else Path.home() / ".cache") / "kernfit"
    try:
        (folder / "tuned").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BrokenEnvironment(f"cannot write {folder}: {error.strerror}; set XDG_CACHE_HOME") from None
    return folder


def _shapes_of(path: Path, examples: Sequence[Array] | Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
    if not isinstance(examples, Mapping):
        try:
            graph = importlib.import_module("onnx").load(path, load_external_data=False).graph
        except ImportError:
            raise InputError(
                "without the onnx package, example_inputs must be a dict by input name"
            ) from None
        except Exception as error:
            raise InputError(f"cannot read {path} as ONNX: {error}") from None
        constants = {tensor.name for tensor in graph.initializer}
        names = [value.name for value in graph.input if value.name not in constants]
        if len(names) != len(examples):
            raise InputError(f"{path} has the inputs {names}, and example_inputs has {len(examples)}")
        examples = dict(zip(names, examples, strict=True))
    return {name: tuple(array.shape) for name, array in examples.items() if len(array.shape) > 0}


def _write_bundle(onnx: Path, bundle: Path, flags: dict[str, Any]) -> None:
    found = tasks(onnx, **{name: value for name, value in flags.items() if name in _MODEL_FLAGS.split()})
    if not found["buildable"]:
        raise Rejected("the model cannot be built: " + "; ".join(found["blockers"]))
    cache = _cache_folder()
    flags = {"log": cache / "kernfit.db", **flags}
    building = {name: value for name, value in flags.items() if name not in _SEARCH_FLAGS.split()}

    # The log alone cannot tell a search that ran its course from one that was cut short or had less time.
    budget = words_of({name: flags.get(name) for name in ("time", "trials", "strategy", "family", "target")})
    search = (sorted(task["workload"] for task in found["tasks"]), budget, Path(flags["log"]).absolute())
    receipt = cache / "tuned" / hashlib.sha256(repr(search).encode()).hexdigest()[:32]
    if flags.get("allow_untuned") and flags.get("time") is None and flags.get("trials") is None:
        build(onnx, bundle, **building)
        return
    if receipt.exists():
        # The log may be gone, or the GPU another.
        with contextlib.suppress(Rejected):
            build(onnx, bundle, **building)
            return
    tuned = tune(onnx, output=bundle, **flags)
    if "build" not in tuned:
        failed = next(task for task in tuned["tasks"] if not task["best"])
        raise Rejected(f"{failed['workload']} has no valid kernel: {failed.get('cause', {}).get('message')}")
    receipt.touch()


def compile(
    model: object,
    example_inputs: Any = None,  # noqa: ANN401
    dtype: str | None = None,
    time: str | float | None = None,
    *,
    device: object = None,
    emulate: bool = False,
    output: str | os.PathLike[str] | None = None,
    **flags: object,
) -> Model:
    """Tunes and loads a torch.nn.Module, as it is in eval mode, or an ONNX file. The weights are copied.

    `example_inputs` give the shapes: one array, a tuple, or a dict by name. `output` keeps the bundle, and
    `flags` are those of `kernfit tune`. Raises Rejected, with the cause, for a model that cannot be built.
    """
    examples = (example_inputs,) if hasattr(example_inputs, "shape") else example_inputs
    if not isinstance(examples, Mapping | list | tuple | None):
        raise InputError("example_inputs must be an array, a tuple of arrays, or a dict of them by name")
    arrays = list(examples.values() if isinstance(examples, Mapping) else examples or ())
    if not all(hasattr(array, "shape") for array in arrays):
        raise InputError("example_inputs must hold only arrays; wrap the module to fix its other arguments")
    if device is None:
        device = next((array.device.index for array in arrays if getattr(array, "is_cuda", False)), 0)
    if not isinstance(device, int):
        raise InputError(f"device must be a GPU's number, not {device!r}")
    flags = {"dtype": dtype, "time": time, "device": device or None, **flags}
    if emulate:
        flags = {"target": _EMULATED_TARGET, "allow_untuned": True, **flags}

    with tempfile.TemporaryDirectory(prefix="kernfit-") as folder:
        if isinstance(model, str | os.PathLike):
            onnx = Path(model)
            if arrays and "shape" not in flags and "batch" not in flags:
                flags["shape"] = _shapes_of(onnx, examples or ())
        elif any(kind.__module__.startswith("torch.") for kind in type(model).__mro__):
            from kernfit._torch_export import export

            onnx = Path(folder, "model.onnx")
            export(model, examples or (), onnx)
        else:
            raise InputError(
                f"the model must be a torch.nn.Module or an ONNX file, not {type(model).__name__}"
            )
        bundle = Path(output or Path(folder, "model.kfb"))
        _write_bundle(onnx, bundle, flags)
        return Model(bundle, device, emulate=emulate)
