#!/usr/bin/env python3
"""What NMS and the kernels around it add to YOLOv8n, at batch 1 in f16.

docs/performance.md gives the method. It needs a GPU, PyTorch and Ultralytics.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from architectures_vs_pytorch import prepare
from tuning import benchmark_parser, print_table


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time", default="30s", help="of tuning")
    arguments = parser.parse_args()

    def kernfit(*words: object) -> Any:  # noqa: ANN401
        return json.loads(subprocess.check_output([arguments.kernfit, *map(str, words), "--json"]))

    plain, whole = folders = [arguments.folder.resolve() / name for name in ("yolov8n", "yolov8n-nms")]
    candidates = [prepare(folder.name, folder)["candidates"] for folder in folders]
    flags = ["--dtype", "f16", "--log", arguments.log]
    # Both are built after all tuning, so that they have the same kernels.
    kernfit("tune", plain / "model.onnx", whole / "model.onnx", "--time", arguments.time, *flags)
    runs = []
    for folder in folders:
        kernfit("build", folder / "model.onnx", "-o", folder / "model.kfb", *flags)
        files = ["--input", folder / "samples/0.npz", "--output", folder / "tuned"]
        runs.append(kernfit("run", folder / "model.kfb", "--bench", *files))
    print_table({"layer": layer["name"], "us": layer["time_us"]} for layer in runs[1]["layers"][-20:])
    kept = np.load(whole / "tuned/0.npy")[0].any(1).sum()
    without, with_nms = (run["latency_us"] for run in runs)
    print(f"{runs[0]['device']}: {without:.1f} us without NMS, and {with_nms:.1f} us with it.")
    print(f"That is {with_nms - without:.1f} us more, for {candidates[1]} candidates and {kept} detections.")


if __name__ == "__main__":
    main()
