#!/usr/bin/env python3
"""Tunes NMS on clustered boxes, then times that one winner beside torchvision's on two kinds of boxes.

docs/performance.md gives the method. It needs a GPU, PyTorch and torchvision.
"""

import math
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
from graph_timing import capture, time_us
from plan_runner import PlanRunner
from tuning import TuningCost, benchmark_parser, kernfit_of, print_table

IOU = 0.45


def boxes_of(kind: str, count: int) -> torch.Tensor:
    """Jittered around 60 objects, or small and far apart."""
    if kind == "clustered":
        objects = torch.cat([torch.rand(60, 2) * 640, 20 + torch.rand(60, 2) * 180], 1)[
            torch.randint(60, (count,))
        ]
        centres = objects[:, :2] + 0.1 * objects[:, 2:] * torch.randn(count, 2)
        sides = objects[:, 2:] * torch.exp(0.1 * torch.randn(count, 2))
    else:
        centres, sides = torch.rand(count, 2) * 60 * math.sqrt(count), 10 + torch.rand(count, 2) * 20
    return torch.cat([centres - sides / 2, centres + sides / 2], 1).cuda()


def waited_us(call: Callable[[], object]) -> float:
    """By the host's clock, for a call that ends when the host knows how many boxes are kept."""
    times = []
    for _ in range(18):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times[3:])


def compare(winner: dict[str, Any], kind: str, count: int) -> dict[str, Any]:
    boxes, scores = boxes_of(kind, count), torch.rand(count, device="cuda")
    runner = PlanRunner(Path(winner["folder"]))
    buffers = runner.buffers({"boxes": boxes, "scores": scores})
    ours = time_us(lambda _: runner.run(buffers))
    once = capture(lambda: runner.run(buffers))
    expected = torchvision.ops.nms(boxes, scores, IOU)
    if not torch.equal(buffers["selected"].flatten()[: int(buffers["counts"])].long(), expected):
        raise RuntimeError(f"the indices differ from torchvision's on {count} {kind} boxes")
    peer = waited_us(lambda: torchvision.ops.nms(boxes, scores, IOU))
    waited = waited_us(lambda: (once.replay(), int(buffers["counts"])))
    mib = sum(buffer.numel() * buffer.element_size() for buffer in buffers.values()) / 2**20
    return {
        "boxes": count,
        "kind": kind,
        "kept": len(expected),
        "kernfit us": ours,
        "torchvision us": peer,
        "ratio": peer / ours,
        "kernfit, waited for": waited,
        "ratio, waited for": peer / waited,
        "MiB": mib,
        "config": " ".join(map(str, winner["config"].values())),
    }


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("--boxes", type=int, nargs="+", default=[1000, 8400, 12264, 25200, 100000])
    parser.add_argument(
        "--seconds", type=float, default=20, help="for tuning all sizes; 0 uses the log as it is"
    )
    arguments = parser.parse_args()
    kernfit = kernfit_of(arguments)
    layers = kernfit.layers([f"nms:boxes={count},iou={IOU}" for count in arguments.boxes])
    # One at a time, since a run gives its time to the layers that take longest.
    for layer in layers if arguments.seconds > 0 else ():
        kernfit.tune([layer.workload], arguments.seconds / len(layers), TuningCost())
    torch.manual_seed(0)
    print(torch.cuda.get_device_name(), "torchvision", torchvision.__version__)
    with tempfile.TemporaryDirectory() as folder:
        winners = kernfit.winners(torch.cuda.get_device_name(), Path(folder))
        print_table(
            compare(winners[layer.workload], kind, count)
            for kind in ("clustered", "sparse")
            for layer, count in zip(layers, arguments.boxes, strict=True)
        )


if __name__ == "__main__":
    main()
