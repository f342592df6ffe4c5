#!/usr/bin/env python3
"""Times models' convolutions on a few SMs, in the portable families and in CUTLASS's like instructions.

It needs a GPU, PyTorch, nvcc, and the headers from `pip install nvidia-cutlass`.
docs/boards.md gives the method.
"""

import ctypes
import importlib.util
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from conv_vs_cudnn import bias_relu_layers, name_of
from graph_timing import error_of, time_us
from green_context import Entry, use_sms
from plan_runner import PlanRunner, scales_of
from tuning import Kernfit, Layer, TuningCost, benchmark_parser, kernfit_of, keys_of, print_table


@dataclass(frozen=True)
class Instructions:
    families: str
    accumulate: str
    nvcc_flags: list[str]
    # CUTLASS keeps a whole sum in f16.
    error_limit: float
    dtype: str = "f16"


KINDS = {
    "mma": Instructions("mma,stem,strip,patch", "f32", [], 2e-3),
    "half2": Instructions("half2,half2_direct", "f16", ["-DWITH_HALF2"], 3e-2),
    "int8": Instructions("mma,patch", "f32", ["-DWITH_INT8"], 2e-3, "int8"),
}
SPLITS = (1, 2, 4)
FINALISTS = 3


class Problem(ctypes.Structure):
    _fields_ = (
        [(name, ctypes.c_int) for name in (*"nhwckrs", "stride", "pad", "split_k")]
        + [("scale", ctypes.c_float)]
        + [(name, ctypes.c_void_p) for name in ("input", "weight", "bias", "output", "workspace")]
    )


def cutlass_library(kind: str, folder: Path) -> ctypes.CDLL:
    path = folder / f"cutlass_{kind}.so"
    if not path.exists():
        package = importlib.util.find_spec("cutlass_library")
        if package is None or package.origin is None:
            raise SystemExit("CUTLASS's headers are missing: pip install nvidia-cutlass")
        flags = [
            "-std=c++17",
            "-O2",
            "-DNDEBUG",
            "-arch=native",
            "--expt-relaxed-constexpr",
            "-shared",
            "-Xcompiler=-fPIC",
        ]
        headers, source = (
            Path(package.origin).parent / "source/include",
            Path(__file__).with_name("cutlass_conv.cu"),
        )
        subprocess.run(
            ["nvcc", *flags, *KINDS[kind].nvcc_flags, f"-I{headers}", source, "-o", path], check=True
        )
    library = ctypes.CDLL(str(path.resolve()))
    library.kernel_name.restype = ctypes.c_char_p
    return library


class Convolution:
    def __init__(self, workload: str, error_limit: float) -> None:
        keys = keys_of(workload)
        n, h, w, c, k, r, s, stride, pad = self._sizes = [
            int(keys[key]) for key in (*"nhwckrs", "stride", "pad")
        ]
        self._limit = error_limit
        self._input = torch.randn(n, h, w, c, device="cuda").half()
        self._weight = (torch.randn(k, r, s, c, device="cuda") / (r * s * c) ** 0.5).half()
        self._bias = torch.randn(k, device="cuda").half()
        self._scale = 1.0
        if is_whole := keys["dtype"] == "int8":
            self._input, self._weight, self._bias = (
                torch.randint_like(each, -127, 128, dtype=torch.int8)
                for each in (self._input, self._weight, self._bias)
            )
            self._scale = 0.007 / (r * s * c) ** 0.5
        image, filters = (tensor.permute(0, 3, 1, 2).double() for tensor in (self._input, self._weight))
        sums = torch.conv2d(image, filters * self._scale, self._bias.double(), stride, pad)
        self._expected = (sums.round().clamp(0, 127) if is_whole else sums.relu()).permute(0, 2, 3, 1).float()

    def time_kernfit(self, winner: Path) -> float:
        runner, bias = PlanRunner(winner), self._bias.float()
        buffers = runner.buffers(
            {
                "input": self._input,
                "weight": self._weight,
                "bias": bias,
                "scales": scales_of(bias, self._scale),
            }
        )
        us = time_us(lambda _: runner.run(buffers))
        error_of(buffers["output"], self._expected, "kernfit", self._limit)
        return us

    def time_cutlass(self, library: ctypes.CDLL, pads_stem: bool, in_context: Entry) -> tuple[float, str]:
        """Its best kernel's time and name. For mma.sync, a stem's image comes padded to four channels."""
        padding = -self._sizes[3] % 4 if pads_stem else 0
        inputs = [torch.nn.functional.pad(tensor, (0, padding)) for tensor in (self._input, self._weight)]
        output = self._input.new_empty(self._expected.shape)
        workspace = torch.zeros(1 << 20, dtype=torch.int32, device="cuda")
        addresses = [tensor.data_ptr() for tensor in (*inputs, self._bias, output, workspace)]

        def launch(_: int) -> None:
            with in_context():
                has_started = library.launch_prepared(
                    ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
                )
            if not has_started:
                raise RuntimeError("CUTLASS's launch failed")

        def prepare(number: int, split_k: int) -> bool:
            """False if the kernel does not take the layer, or gets it wrong."""
            problem = Problem(*self._sizes, split_k, self._scale, *addresses)
            problem.c += padding
            output.fill_(-1)
            with in_context():
                is_ready = library.prepare_kernel(number, ctypes.byref(problem))
            torch.cuda.synchronize()
            try:
                if is_ready:
                    launch(0)
                    error_of(output, self._expected, "CUTLASS", self._limit)
            except RuntimeError as error:
                print(self._sizes, library.kernel_name(number).decode(), split_k, error, file=sys.stderr)
                return False
            return bool(is_ready)

        # A sum that passes through an output of int8 cannot be split.
        splits = SPLITS if output.is_floating_point() else (1,)
        kernels = itertools.takewhile(library.kernel_name, itertools.count())
        ways = (way for way in itertools.product(kernels, splits) if prepare(*way))
        quick = sorted((time_us(launch, replays=1, launches=3), way) for way in ways)
        return min(
            (time_us(launch), f"{library.kernel_name(number).decode()}, split {split_k}")
            for _, (number, split_k) in quick[:FINALISTS]
            if prepare(number, split_k)
        )


def dense_layers(kernfit: Kernfit, model: str, kind: Instructions) -> list[Layer]:
    """Those of one group, with bias and ReLU, on dense tensors. In int8, a model keeps its stem in f16."""
    layers = [
        Layer(
            re.sub(r",\w+_pitch=\d+", "", layer.workload).replace("dtype=f16", f"dtype={kind.dtype}"),
            layer.count,
            layer.flops,
        )
        for layer in kernfit.layers([model, "--dtype=f16", "--accumulate", kind.accumulate])
        if ",groups=1," in layer.workload and (kind.dtype == "f16" or ",c=3," not in layer.workload)
    ]
    return bias_relu_layers(layers)


def compare(
    layer: Layer, winner: dict[str, Any], kind: str, library: ctypes.CDLL, in_context: Entry
) -> dict[str, Any]:
    convolution = Convolution(layer.workload, KINDS[kind].error_limit)
    ours = convolution.time_kernfit(Path(winner["folder"]))
    theirs, tile = convolution.time_cutlass(library, kind == "mma", in_context)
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
    parser.add_argument(
        "--seconds", type=float, default=60, help="of tuning for each kind; with 0, the log is used as it is"
    )
    parser.add_argument("--libraries", type=Path, default=Path(), help="keeps CUTLASS's compiled kernels")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    arguments = parser.parse_args()

    os.environ["KERNFIT_SMS"] = str(arguments.sms)
    in_context = use_sms(arguments.sms)
    kernfit, report = kernfit_of(arguments), {}
    for kind in arguments.kinds:
        library = cutlass_library(kind, arguments.libraries)
        layers = {model: dense_layers(kernfit, model, KINDS[kind]) for model in arguments.models}
        if arguments.seconds > 0:
            workloads = [
                layer.workload for each in layers.values() for layer in each for _ in range(layer.count)
            ]
            kernfit.tune([*workloads, "--family", KINDS[kind].families], arguments.seconds, TuningCost())
        with tempfile.TemporaryDirectory() as folder:
            winners = kernfit.winners(torch.cuda.get_device_name(), Path(folder), arguments.sms)
            for model, each in layers.items():
                rows = report[f"{Path(model).stem}, {kind}"] = [
                    compare(layer, winners[layer.workload], kind, library, in_context) for layer in each
                ]
                print_table(rows)
                ours, theirs = (
                    sum(row[side] * row["count"] for row in rows) for side in ("kernfit us", "CUTLASS us")
                )
                worst = min(row["ratio"] for row in rows)
                totals = f"{ours:.0f} against {theirs:.0f} us, {theirs / ours:.2f}"
                print(f"\n{Path(model).stem}, {kind}: {totals}; worst layer {worst:.2f}\n")
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
