#!/usr/bin/env python3
"""Times square FP8 matmuls, with a bias and an output in f16, beside cuBLASLt's best algorithm."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cublaslt
import torch
from graph_timing import error_of, time_us
from plan_runner import PlanRunner, scales_of
from tuning import TuningCost, benchmark_parser, kernfit_of, print_table

ERROR_LIMIT = 1e-2
ROUNDS = 5


def rested_us(run: Callable[[], torch.Tensor]) -> float:
    """Sustained work runs into the power limit, so each side gets a short burst after a rest."""
    time.sleep(0.1)
    return time_us(lambda _: run(), replays=3, launches=4)


def compare(side: int, winner: dict[str, Any]) -> dict[str, Any]:
    x, weight = ((torch.randn(side, side, device="cuda") / 4).to(torch.float8_e4m3fn) for _ in range(2))
    bias = torch.randn(side, device="cuda").half()
    expected = x.float() @ weight.float().T + bias
    runner = PlanRunner(Path(winner["folder"]))
    buffers = runner.buffers({"input": x, "weight": weight, "scales": scales_of(bias.float(), 1)})
    sides = [
        lambda: runner.run(buffers)["output"],
        min(cublaslt.products(x, weight, bias, None, False, True), key=rested_us),
    ]
    errors = [error_of(run(), expected, limit=ERROR_LIMIT) for run in sides]
    rounds = [[rested_us(run) for run in sides] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return {
        "side": side,
        "kernfit us": ours,
        "cuBLASLt us": theirs,
        "ratio": theirs / ours,
        "errors": " and ".join(f"{error:.1e}" for error in errors),
    }


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("--sides", nargs="+", type=int, default=[4096, 8192])
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    kernfit = kernfit_of(arguments)
    work = [f"matmul:m={side},n={side},k={side},trans_b=1,dtype=fp8,output=f16" for side in arguments.sides]
    kernfit.tune([*work, "--family", "wgmma"], arguments.seconds, TuningCost())
    with tempfile.TemporaryDirectory() as folder:
        winners = kernfit.winners(torch.cuda.get_device_name(), Path(folder))
        print_table(
            compare(side, winners[layer.workload])
            for side, layer in zip(arguments.sides, kernfit.layers(work), strict=True)
        )


if __name__ == "__main__":
    main()
