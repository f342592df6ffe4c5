"""What a call through ONNX Runtime with I/O binding costs over a call of the bundle alone.

    PYTHONPATH=python python bench/onnxruntime_overhead.py resnet50.onnx bert.onnx --dtype f16

The bundle is what `kernfit build` makes of the same file, called through the C API on the same buffers.
ONNX Runtime waits for each run, so compare it with "waited": one call from an idle GPU to its result.
"queued" is a call's share of many that are queued back to back.
"""

import argparse
import ctypes
import statistics
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import kernfit
import kernfit.onnxruntime
import numpy as np
import onnx
import onnxruntime
from host_timing import queued_us, waited_us
from kernfit._runtime import runtime_library

ROUNDS = 15
ON_GPU = {"device_type": "gpu", "device_id": 0, "vendor_id": 0x10DE}
TYPES = {"f32": "float32", "f16": "float16", "i64": "int64", "i32": "int32", "u8": "uint8", "bool": "bool"}


def waiter() -> Callable[[], object]:
    """Waits for the default stream."""
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    return lambda: driver.cuStreamSynchronize(None)


def on_gpu(tensor: kernfit.Tensor) -> Any:  # noqa: ANN401
    """Reals from 0 to 1, and ones for ids and masks."""
    values = (
        np.random.default_rng(0).random(tensor.shape) if tensor.dtype[0] == "f" else np.ones(tensor.shape)
    )
    return onnxruntime.OrtValue.ortvalue_from_numpy(np.asarray(values, TYPES[tensor.dtype]), **ON_GPU)


def addresses(values: list[Any]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(values))(*(value.data_ptr() for value in values))


def flags_for(model: Path, arguments: argparse.Namespace) -> dict[str, Any]:
    names = {each.name for each in onnx.load(model, load_external_data=False).graph.input}
    shapes = dict(text.rsplit("=", 1) for text in arguments.shape)
    flags = {key: getattr(arguments, key) for key in ("dtype", "log", "batch", "allow_untuned", "nvrtc")}
    return flags | {"shape": {name: shape for name, shape in shapes.items() if name in names} or None}


def measure(name: str, session: Any, bundle: Path) -> bool:  # noqa: ANN401
    """Whether both give the same bits."""
    model, wait, run = kernfit.Model(bundle), waiter(), runtime_library().kernfit_run
    inputs, ours, theirs = (
        [on_gpu(t) for t in side] for side in (model.inputs, model.outputs, model.outputs)
    )
    binding = session.io_binding()
    for tensor, value in zip(model.inputs, inputs, strict=True):
        binding.bind_ortvalue_input(tensor.name, value)
    for tensor, value in zip(model.outputs, theirs, strict=True):
        binding.bind_ortvalue_output(tensor.name, value)
    buffers = model._handle.pointer, addresses(inputs), addresses(ours), None

    def queue() -> None:
        if run(*buffers) != 0:
            sys.exit(runtime_library().kernfit_last_error().decode())

    rounds = [
        (
            queued_us(queue, wait),
            waited_us(queue, wait),
            waited_us(lambda: session.run_with_iobinding(binding), wait=lambda: None),
        )
        for _ in range(ROUNDS)
    ]
    queued, waited, through = (statistics.median(times) for times in zip(*rounds, strict=True))
    is_same = all(a.numpy().tobytes() == b.numpy().tobytes() for a, b in zip(ours, theirs, strict=True))
    print(
        f"{name}: bundle {waited:.1f} us waited, {queued:.1f} us queued; ONNX Runtime {through:.1f} us, "
        f"{through - waited:+.1f} us; the outputs {'have the same bits' if is_same else 'DIFFER'}",
        flush=True,
    )
    return is_same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    for flag in ("--dtype", "--log", "--batch", "--nvrtc"):
        parser.add_argument(flag, help="as for kernfit build")
    parser.add_argument(
        "--shape", action="append", default=[], help="INPUT=SHAPE, for the models that have it"
    )
    parser.add_argument("--allow-untuned", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        bundles = [Path(folder, f"{i}.kfb") for i in range(len(arguments.models))]
        flags = [flags_for(model, arguments) for model in arguments.models]
        builds = [
            pool.submit(kernfit.build, model, bundle, **given)
            for model, bundle, given in zip(arguments.models, bundles, flags, strict=True)
        ]
        sessions = [
            kernfit.onnxruntime.session(model, **given)
            for model, given in zip(arguments.models, flags, strict=True)
        ]
        names = [
            model.name + (" (untuned)" if build.result()["untuned"] else "")
            for model, build in zip(arguments.models, builds, strict=True)
        ]
        results = list(map(measure, names, sessions, bundles))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
