#!/usr/bin/env python3
"""Builds what export_models.py wrote, checks it against ONNX Runtime, and times it beside PyTorch.

Each case is NAME,DTYPE or NAME,DTYPE,BATCH. Tune the models into the log first. docs/performance.md gives the
method. torch.compile takes minutes, so its caches are kept, and a run that is out of time resumes.
"""

import argparse
import math
import signal
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from export_models import stem_of
from graph_timing import error_of, queued_us
from pytorch_peers import COMPILED, EAGER, Case, Peers, PeerTime
from tuning import benchmark_parser, print_table

sys.path.insert(0, str(Path(__file__).parent.parent / "python"))
import kernfit

# The relative error, in the L2 norm, that any side may have against ONNX Runtime's FP32.
ERROR_LIMITS = {"f32": 1e-4, "f16": 2e-2}


def case_of(text: str) -> Case:
    name, dtype, *batch = text.split(",")
    if dtype not in ERROR_LIMITS or len(batch) > 1:
        raise ValueError(text)
    return Case(name, dtype, int(batch[0]) if batch else 1)


def load_ms(bundle: Path) -> float:
    start = time.perf_counter()
    model = kernfit.Model(bundle)
    elapsed = time.perf_counter() - start
    del model
    return elapsed * 1000


def build(case: Case, arguments: argparse.Namespace, **flags: object) -> dict[str, Any]:
    stem = stem_of(arguments.folder, case.name, case.batch)
    return kernfit.build(
        f"{stem}.onnx",
        ".".join([str(stem), case.dtype, *flags, "kfb"]),
        dtype=case.dtype,
        log=arguments.log,
        allow_untuned=arguments.allow_untuned,
        **flags,
    )


def time_bundle(bundle: Path, image: torch.Tensor) -> tuple[float, torch.Tensor, int]:
    """The time, the output, and the bytes of GPU memory that the runs took."""
    model = kernfit.Model(bundle)
    outputs = model(image)
    first = outputs[0].clone()
    free = torch.cuda.mem_get_info()[0]
    time_us = queued_us(lambda: model(image, out=outputs))
    grown = free - torch.cuda.mem_get_info()[0]
    on_host = model(image.cpu().numpy())[0]
    if not torch.equal(first, outputs[0]) or not np.array_equal(on_host, first.cpu().numpy()):
        raise RuntimeError(f"{bundle} gives other bits from one run to the next")
    return time_us, first, grown


def compare(
    case: Case, folder: Path, builds: dict[str, dict[str, Any]], peers: list[PeerTime]
) -> dict[str, Any]:
    """The last of the builds is the one that counts."""
    image, expected = case.tensor(folder, "input"), case.tensor(folder, "expected")
    sides, outputs = {}, {}
    for name, built in builds.items():
        ours, outputs[name], grown = time_bundle(built["bundle"], image)
        sides[name] = PeerTime(ours, name, error_of(outputs[name], expected))
    error = sides[name].error
    loads = [load_ms(built["bundle"]) for _ in range(3)]
    print(case, *sides.values(), *peers, built.get("refined", ""), sep="\n  ", file=sys.stderr)
    for side in [*sides.values(), *peers]:
        if not side.error <= ERROR_LIMITS[case.dtype]:
            raise RuntimeError(f"{side.way} is off by {side.error:.2e}")
    if not torch.equal(outputs["kernfit"], outputs.get("no overlap", outputs["kernfit"])):
        raise RuntimeError(f"{case} gives other bits than it does without overlap")
    peer = min(peers, default=PeerTime(math.nan, "", math.nan))
    by_way = {
        way: min((each.us for each in peers if each.way.startswith(way)), default=math.nan)
        for way in (EAGER, COMPILED)
    }
    return {
        "model": case.name,
        "type": case.dtype,
        "batch": case.batch,
        "untuned": len(built["untuned"]),
        **{f"{name} us": side.us for name, side in sides.items()},
        **{f"{way} us": time_us for way, time_us in by_way.items()},
        "ratio": "-" if any(map(math.isnan, by_way.values())) else peer.us / ours,
        "error": f"{error:.1e}",
        "PyTorch's": f"{peer.error:.1e}",
        "first load ms": loads[0],
        "load ms": statistics.median(loads),
        "activations / peak": built["activation_bytes"] / built["peak_live_bytes"],
        "activations MiB": built["activation_bytes"] / 2**20,
        "workspace MiB": built["workspace_bytes"] / 2**20,
        "bytes a run took": grown,
    }


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="+", metavar="CASE", type=case_of)
    parser.add_argument("--allow-untuned", action="store_true")
    parser.add_argument("--without-overlap", action="store_true", help="also time a --no-overlap build")
    parser.add_argument(
        "--refine", metavar="TIME", help="also build with --refine, and take that for the ratio"
    )
    parser.add_argument("--caches", type=Path, help="for torch.compile's (default: FOLDER/caches)")
    parser.add_argument("--compile-only", action="store_true", help="fill them; needs no export and no log")
    parser.add_argument("--compile-seconds", type=float, default=3600)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The caches are then still saved.
    deadline = time.monotonic() + arguments.compile_seconds
    cases = [] if arguments.compile_only else arguments.cases

    ways = [COMPILED] if arguments.compile_only else [COMPILED, EAGER]
    caches = arguments.caches or arguments.folder / "caches"
    with (
        closing(Peers(arguments.cases, arguments.folder, caches, ways)) as peers,
        ThreadPoolExecutor() as pool,
    ):
        variants = ({"no overlap": {"no_overlap": True}} if arguments.without_overlap else {}) | {
            "kernfit": {}
        }
        started = {
            case: {name: pool.submit(build, case, arguments, **flags) for name, flags in variants.items()}
            for case in cases
        }
        unready = peers.await_ready(deadline)
        builds = {case: {name: each.result() for name, each in started[case].items()} for case in cases}
        # Only now is the GPU idle.
        for case in cases if arguments.refine else []:
            builds[case]["refined"] = build(case, arguments, refine=arguments.refine)
        versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
        print(torch.cuda.get_device_name(), versions)
        print_table(compare(case, arguments.folder, builds[case], peers.times(case)) for case in cases)
    if unready:
        raise SystemExit(f"PyTorch failed or ran out of time for {unready}; another run resumes")


if __name__ == "__main__":
    main()
