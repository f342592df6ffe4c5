#!/usr/bin/env python3
"""Times one bundle with ranges at random sizes, beside bundles that are tuned for exactly those.

The model is exported with open axes. The static bundles start from NAME.static.db, a copy of the log,
and are then tuned further. The bundles are left beside the model. It needs a GPU and PyTorch.
"""

import math
import random
import shutil
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from host_timing import queued_us
from tuning import benchmark_parser, print_table

sys.path.insert(0, str(Path(__file__).parent.parent / "python"))
import kernfit

Shape = tuple[int, ...]


def inputs_for(model: kernfit.Model, shape: Shape) -> list[torch.Tensor]:
    """Token numbers of 1 are also a mask that keeps all."""
    return [
        torch.ones(shape, dtype=torch.int64, device="cuda")
        if tensor.dtype == "i64"
        else torch.randn(shape, device="cuda")
        for tensor in model.inputs
    ]


def run_us(model: kernfit.Model, inputs: list[torch.Tensor], outputs: list[torch.Tensor], runs: int) -> float:
    return queued_us(lambda: model(*inputs, out=outputs), torch.cuda.synchronize, runs)


def compare(ranged: kernfit.Model, bundle: Path, shape: Shape) -> dict[str, Any]:
    static = kernfit.Model(bundle)
    inputs = inputs_for(static, shape)
    expected = static(*inputs)
    found = [torch.empty_like(output) for output in expected]
    first, *later = (run_us(ranged, inputs, found, 1) for _ in range(6))
    error = float((found[0] - expected[0]).norm() / expected[0].norm())
    if not error < 2e-2:
        raise SystemExit(f"at {shape}, the two bundles differ by {error}")
    rounds = [[run_us(model, inputs, found, 30) for model in (ranged, static)] for _ in range(5)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return {
        "shape": "x".join(map(str, shape)),
        "ranged us": ours,
        "static us": theirs,
        "ratio": ours / theirs,
        "first run's extra us": first - statistics.median(later),
    }


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", help="their names, with commas between them")
    parser.add_argument("shape", help="of each input, such as 1..16x1..512")
    parser.add_argument(
        "--seconds", type=float, default=120, help="of tuning for the ranges; 0 takes the log"
    )
    parser.add_argument("--static-seconds", type=float, default=30, help="for each static bundle")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    ends = [[int(end) for end in size.split("..")] for size in arguments.shape.split("x")]
    dice = random.Random(arguments.seed)
    shapes: list[Shape] = []
    while len(shapes) < min(10, math.prod(size[-1] - size[0] + 1 for size in ends)):
        shapes = list(
            dict.fromkeys([*shapes, tuple(dice.randint(*size) if size[1:] else size[0] for size in ends)])
        )

    def flags(shape: object, log: Path) -> dict[str, object]:
        return {"dtype": "f16", "shape": dict.fromkeys(arguments.inputs.split(","), shape), "log": log}

    if arguments.seconds > 0:
        kernfit.tune(arguments.model, time=f"{arguments.seconds}s", **flags(arguments.shape, arguments.log))
    log = arguments.log.with_suffix(".static.db")
    if not log.exists():
        shutil.copy(arguments.log, log)
    for shape in shapes if arguments.static_seconds > 0 else ():
        kernfit.tune(arguments.model, time=f"{arguments.static_seconds}s", **flags(shape, log))

    def build(shape: Shape | str, log: Path) -> Path:
        name = "ranged" if isinstance(shape, str) else "x".join(map(str, shape))
        bundle: Path = arguments.model.with_suffix(f".{name}.kfb")
        kernfit.build(arguments.model, bundle, **flags(shape, log))
        return bundle

    with ThreadPoolExecutor() as pool:
        whole, *bundles = pool.map(build, [arguments.shape, *shapes], [arguments.log] + [log] * len(shapes))
    ranged = kernfit.Model(whole)
    ranged(*inputs_for(ranged, ranged.inputs[0].shape))
    rows = [compare(ranged, bundle, shape) for bundle, shape in zip(bundles, shapes, strict=True)]
    print_table(rows)
    ratios = [row["ratio"] for row in rows]
    size = whole.stat().st_size / min(bundle.stat().st_size for bundle in bundles)
    print(f"\nmean {statistics.mean(ratios):.3f}, worst {max(ratios):.3f}; {size:.2f} times the size")


if __name__ == "__main__":
    main()
