#!/usr/bin/env python3
"""Times models' convolutions on a few SMs, in the portable families and in CUTLASS's like instructions.

It needs a GPU, PyTorch, nvcc, and the headers from `pip install nvidia-cutlass`. docs/boards.md gives the method.
"""

import ctypes
import importlib.util
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from conv_vs_cudnn import bias_relu_layers, name_of
from graph_timing import error_of, time_us
from green_context import use_sms
from plan_runner import PlanRunner
from tuning import Kernfit, Layer, TuningCost, benchmark_parser, kernfit_of, keys_of, print_table


@dataclass(frozen=True)
class Instructions:
    families: str
    accumulate: str
    nvcc_flags: list[str]
    # CUTLASS keeps a whole sum in f16.
    error_limit: float


KINDS = {
    "mma": Instructions("mma,stem,strip,patch", "f32", [], 2e-3),
    "half2": Instructions("half2,half2_direct", "f16", ["-DHALF2"], 3e-2),
}
SPLITS = (1, 2, 4)
FINALISTS = 3


class Problem(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in (*"nhwckrs", "stride", "pad", "split_k")] + [
        (name, ctypes.c_void_p) for name in ("input", "weight", "bias", "output", "workspace")
    ]


def cutlass_library(kind: str, folder: Path) -> ctypes.CDLL:
    path = folder / f"cutlass_{kind}.so"
    if not path.exists():
        package = importlib.util.find_spec("cutlass_library")
        if package is None or package.origin is None:
            raise SystemExit("CUTLASS's headers are missing: pip install nvidia-cutlass")
        flags = ["-std=c++17", "-O2", "-DNDEBUG", "-arch=native", "--expt-relaxed-constexpr", "-shared", "-Xcompiler=-fPIC"]
        headers, source = Path(package.origin).parent / "source/include", Path(__file__).with_name("cutlass_conv.cu")
        subprocess.run(["nvcc", *flags, *KINDS[kind].nvcc_flags, f"-I{headers}", source, "-o", path], check=True)
    library = ctypes.CDLL(str(path.resolve()))
    library.kernel_name.restype = ctypes.c_char_p
    return library


class Convolution:
    def __init__(self, workload: str, error_limit: float) -> None:
        keys = keys_of(workload)
        n, h, w, c, k, r, s, stride, pad = self._sizes = [int(keys[key]) for key in (*"nhwckrs", "stride", "pad")]
        self._limit = error_limit
        self._input = torch.randn(n, h, w, c, device="cuda").half()
        self._weight = (torch.randn(k, r, s, c, device="cuda") / (r * s * c) ** 0.5).half()
        self._bias = torch.randn(k, device="cuda").half()
        planar = [tensor.permute(0, 3, 1, 2).double() for tensor in (self._input, self._weight)]
        self._expected = torch.conv2d(*planar, self._bias.double(), stride, pad).relu().permute(0, 2, 3, 1).float()

    def time_kernfit(self, winner: Path) -> float:
        runner = PlanRunner(winner)
        buffers = runner.buffers({"input": self._input, "weight": self._weight, "bias": self._bias.float()})
        us = time_us(lambda _: runner.run(buffers))
        error_of(buffers["output"], self._expected, "kernfit", self._limit)
        return us

    def time_cutlass(self, library: ctypes.CDLL, pads_stem: bool) -> tuple[float, str]:
        """Its best kernel's time and name. For mma.sync, a stem's image comes padded to four channels."""
        padding = -self._sizes[3] % 4 if pads_stem else 0
        inputs = [torch.nn.functional.pad(tensor, (0, padding)) for tensor in (self._input, self._weight)]
        output = torch.empty(self._expected.shape, dtype=torch.half, device="cuda")
        workspace = torch.zeros(1 << 20, dtype=torch.int32, device="cuda")
        addresses = [tensor.data_ptr() for tensor in (*inputs, self._bias, output, workspace)]

        def prepared(number: int, split_k: int) -> Callable[[int], object] | None:
            problem = Problem(*self._sizes, split_k, *addresses)
            problem.c += padding
            if not library.prepare_kernel(number, ctypes.byref(problem)):
                return None
            torch.cuda.synchronize()
            return lambda _: library.launch_prepared(ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))

        quick = []
        for number in range(100):
            if not library.kernel_name(number):
                break
            for split_k in SPLITS:
                if launch := prepared(number, split_k):
                    quick.append((time_us(launch, replays=1, launches=3), number, split_k))
        timed = []
        for _, number, split_k in sorted(quick)[:FINALISTS]:
            output.fill_(torch.nan)
            if launch := prepared(number, split_k):
                timed.append((time_us(launch), f"{library.kernel_name(number).decode()}, split {split_k}"))
                error_of(output, self._expected, "CUTLASS", self._limit)
        return min(timed)


def dense_layers(kernfit: Kernfit, model: str, accumulate: str) -> list[Layer]:
    """Those of one group, with bias and ReLU, on dense tensors."""
    layers = [
        Layer(",".join(key for key in layer.workload.split(",") if "_pitch=" not in key), layer.count, layer.flops)
        for layer in kernfit.layers([model, "--dtype=f16", "--accumulate", accumulate])
        if ",groups=1," in layer.workload
    ]
    return bias_relu_layers(layers)


def compare(layer: Layer, winner: dict[str, Any], kind: str, library: ctypes.CDLL) -> dict[str, Any]:
    convolution = Convolution(layer.workload, KINDS[kind].error_limit)
    ours = convolution.time_kernfit(Path(winner["folder"]))
    theirs, tile = convolution.time_cutlass(library, kind == "mma")
    return {
        "layer": name_of({"workload": layer.workload}),
        "count": layer.count,
        "family": winner["config"]["family"],
        "kernfit us": ours,
        "in the log": winner["time_us"],
        "TFLOP/s": layer.flops / ours / 1e6,
        "CUTLASS us": theirs,
        "its tile": tile,
        "ratio": theirs / ours,
    }


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--sms", type=int, default=8)
    parser.add_argument("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--seconds", type=float, default=60, help="of tuning for each kind; with 0, the log is used as it is")
    parser.add_argument("--libraries", type=Path, default=Path(), help="keeps CUTLASS's compiled kernels")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    arguments = parser.parse_args()

    os.environ["KERNFIT_SMS"] = str(arguments.sms)
    use_sms(arguments.sms)
    kernfit, report = kernfit_of(arguments), {}
    for kind in arguments.kinds:
        library = cutlass_library(kind, arguments.libraries)
        layers = {model: dense_layers(kernfit, model, KINDS[kind].accumulate) for model in arguments.models}
        if arguments.seconds > 0:
            workloads = [layer.workload for each in layers.values() for layer in each for _ in range(layer.count)]
            kernfit.tune([*workloads, "--family", KINDS[kind].families], arguments.seconds, TuningCost())
        with tempfile.TemporaryDirectory() as folder:
            winners = kernfit.winners(torch.cuda.get_device_name(), Path(folder), arguments.sms)
            for model, each in layers.items():
                rows = report[f"{Path(model).stem}, {kind}"] = [compare(layer, winners[layer.workload], kind, library) for layer in each]
                print_table(rows)
                ours, theirs = (sum(row[side] * row["count"] for row in rows) for side in ("kernfit us", "CUTLASS us"))
                worst = min(row["ratio"] for row in rows)
                print(f"\n{Path(model).stem}, {kind}: {ours:.0f} against {theirs:.0f} us, {theirs / ours:.2f}; worst layer {worst:.2f}\n")
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
