#!/usr/bin/env python3
"""Tunes models, then times their convolutions beside cuDNN's. docs/performance.md gives the method.

Each case is MODEL,DTYPE,BATCH,SECONDS, such as resnet50.onnx,f16,1,60. With 0 seconds, the log is used as
it is. It needs a GPU and PyTorch.
"""

import json
import tempfile
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from conv_layer import ConvLayer
from tuning import Kernfit, Layer, TuningCost, benchmark_parser, kernfit_of, keys_of, with_bias_relu

# The model's other epilogues get their bias+ReLU twins tuned in this share of the time, seeded by the log.
TWIN_SHARE = 0.2


@dataclass(frozen=True)
class Peaks:
    """From the data sheet of the card."""

    tflops: dict[str, float]
    terabytes_a_second: float

    def floor_us(self, dtype: str, flops: int, moved_bytes: int) -> float:
        return max(flops / self.tflops[dtype], moved_bytes / self.terabytes_a_second) / 1e6


HOPPER_TFLOPS = {"f32": 67.0, "tf32": 494.0, "f16": 989.0, "bf16": 989.0}
PEAKS = {"NVIDIA H100 80GB HBM3": Peaks(HOPPER_TFLOPS, 3.35), "NVIDIA H200": Peaks(HOPPER_TFLOPS, 4.8)}


def bias_relu_layers(layers: list[Layer]) -> list[Layer]:
    counts: Counter[tuple[str, int]] = Counter()
    for layer in layers:
        if layer.workload.startswith("conv2d"):
            counts[with_bias_relu(layer.workload), layer.flops] += layer.count
    return [Layer(workload, count, flops) for (workload, flops), count in counts.items()]


def tune(kernfit: Kernfit, work: list[str], layers: list[Layer], seconds: float) -> dict[str, Any]:
    own = {layer.workload for layer in layers}
    twins = [layer.workload for layer in bias_relu_layers(layers) if layer.workload not in own]
    cost = TuningCost()
    runs = [kernfit.tune(work, seconds * (1 - TWIN_SHARE if twins else 1), cost)]
    if twins:
        runs.append(kernfit.tune(twins, seconds * TWIN_SHARE, cost))
    verdicts: Counter[str] = Counter()
    for run in runs:
        for task in run["tasks"]:
            verdicts.update(task["verdicts"])
    return asdict(cost) | {"model_tasks": len(runs[0]["tasks"]), "verdicts": dict(verdicts)}


def time_layers(kernfit: Kernfit, layers: list[Layer]) -> list[dict[str, Any]]:
    device = torch.cuda.get_device_name()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        winners = kernfit.winners(device, Path(folder))
        for layer in bias_relu_layers(layers):
            if layer.workload not in winners:
                raise SystemExit(f"the log has no winner on {device} for {layer.workload}")
            winner = winners[layer.workload]
            times = ConvLayer(layer.workload).compare(Path(winner["folder"]))
            row = asdict(layer) | asdict(times) | {"config": winner["config"], "log_us": winner["time_us"]}
            if device in PEAKS:
                dtype = keys_of(layer.workload)["dtype"]
                row["floor_us"] = PEAKS[device].floor_us(dtype, layer.flops, times.bytes)
            rows.append(row)
            torch.cuda.empty_cache()
    return rows


def print_case(case: dict[str, Any]) -> None:
    columns = ("ours_us", "cudnn_us", "ours_cold_us", "cudnn_cold_us", "floor_us")

    def line(name: str, count: int, times: dict[str, float]) -> str:
        ours, cudnn, ours_cold, cudnn_cold, floor = (times.get(column, 0) for column in columns)
        warm = f"{ours:.1f} | {cudnn:.1f} | {cudnn / ours:.2f}"
        cold = f"{ours_cold:.1f} | {cudnn_cold:.1f} | {cudnn_cold / ours_cold:.2f}"
        return f"| {name} | {count} | {warm} | {cold} | {f'{floor:.1f}' if floor else '-'} |"

    print(
        f"\n{case['model']}, {case['dtype']}, batch {case['batch']}; tuning: {case.get('tuning', 'none')}\n"
    )
    print("| layer | count | kernfit us | cuDNN us | ratio | cold kernfit | cold cuDNN | ratio | floor us |")
    print("|---" * 9 + "|")
    rows = case["layers"]
    for row in rows:
        name = "{c}x{h}x{w} to {k}, {r}x{s} s{stride} g{groups}".format_map(keys_of(row["workload"]))
        print(line(name, row["count"], row))
    totals = {column: sum(row.get(column, 0) * row["count"] for row in rows) for column in columns}
    print(line("all", sum(row["count"] for row in rows), totals), flush=True)


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("cases", nargs="+", metavar="CASE")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    arguments = parser.parse_args()

    kernfit = kernfit_of(arguments)
    versions = {"pytorch": torch.__version__, "cudnn": torch.backends.cudnn.version()}
    report = {"device": torch.cuda.get_device_name(), **versions}
    print(report)
    report["cases"] = []
    for text in arguments.cases:
        model, dtype, batch, seconds = text.rsplit(",", 3)
        work = [model, "--dtype", dtype, "--batch", batch]
        layers = kernfit.layers(work)
        case: dict[str, Any] = {"model": Path(model).stem, "dtype": dtype, "batch": int(batch)}
        if float(seconds) > 0:
            case["tuning"] = tune(kernfit, work, layers, float(seconds))
        case["layers"] = time_layers(kernfit, layers)
        print_case(case)
        report["cases"].append(case)
        if arguments.json:
            arguments.json.write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
