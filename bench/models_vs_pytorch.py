#!/usr/bin/env python3
"""Tunes and builds what export_models.py wrote, checks it against ONNX Runtime, and times it beside PyTorch.

Each case is NAME, NAME,DTYPE or NAME,DTYPE,BATCH. docs/performance.md gives the method. torch.compile takes
minutes, so its caches are kept, and a run that is out of time resumes.
"""

import argparse
import json
import math
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from graph_timing import error_of, queued_us, time_us
from pytorch_peers import AUTOTUNED, COMPILED, EAGER, Peers, PeerTime, expected_of
from suite import SUITE, Case, case_of
from tuning import benchmark_parser, print_table

sys.path.insert(0, str(Path(__file__).parent.parent / "python"))
import kernfit

# The relative error, in the L2 norm, that any side may have against ONNX Runtime's FP32.
ERROR_LIMITS = {"f32": 1e-4, "f16": 2e-2}


def bundle_of(case: Case, folder: Path) -> Path:
    return Path(f"{case.stem(folder)}.{case.dtype}.kfb")


def build(arguments: argparse.Namespace, case: Case, **flags: object) -> dict[str, Any]:
    model, bundle = f"{case.stem(arguments.folder)}.onnx", bundle_of(case, arguments.folder)
    return kernfit.build(model, bundle, dtype=case.dtype, log=arguments.log, **flags)


def time_bundle(case: Case, folder: Path) -> PeerTime:
    model = kernfit.Model(bundle_of(case, folder))
    arrays = list(np.load(f"{case.stem(folder)}.input.npz").values())
    inputs = [torch.from_numpy(array).cuda() for array in arrays]
    outputs = model(*inputs)
    first = outputs[0].clone()
    latency_us = queued_us(lambda: model(*inputs, out=outputs))
    if not torch.equal(first, outputs[0]) or not np.array_equal(model(*arrays)[0], first.cpu().numpy()):
        raise RuntimeError(f"{case} gives other bits from one run to the next")
    return PeerTime(latency_us, "kernfit", error_of(first, expected_of(case, folder)))


def generated_kernels(case: Case, arguments: argparse.Namespace) -> dict[str, str]:
    """Their share of the layers' times, and the slowest large one's rate over a copy's of as many bytes.

    That kernel and the copy are both timed alone. The profile stays beside the bundle.
    """
    stem = case.stem(arguments.folder)
    command = [arguments.kernfit, "report", bundle_of(case, arguments.folder), "-o", f"{stem}.html"]
    profile = subprocess.check_output([*command, "--json"])
    Path(f"{stem}.profile.json").write_bytes(profile)
    model = json.loads(profile)["model"]
    rates = [
        copy_us(layer["activation_bytes"]) / layer["alone_us"]
        for layer in model["layers"]
        if not layer["workload"] and layer["activation_bytes"] > 8 << 20
    ]
    return {
        "launches": model["launches"],
        "generated": f"{model['generated_us'] / sum(layer['time_us'] for layer in model['layers']):.1%}",
        "of a copy": f"{min(rates):.0%}" if rates else "-",
    }


def copy_us(moved_bytes: int) -> float:
    source, copy = torch.rand(2, moved_bytes // 8, device="cuda")
    return time_us(lambda _: copy.copy_(source))


def compare(case: Case, arguments: argparse.Namespace, peers: list[PeerTime]) -> dict[str, Any]:
    unrefined = time_bundle(case, arguments.folder)
    if arguments.refine:
        print(build(arguments, case, refine=arguments.refine)["refined"], file=sys.stderr)
    ours = time_bundle(case, arguments.folder)
    print(case, ours, *peers, sep="\n  ", file=sys.stderr)
    for side in (unrefined, ours, *peers):
        if not side.error <= ERROR_LIMITS[case.dtype]:
            raise RuntimeError(f"{case}: {side.way} is off by {side.error:.2e}")
    peer = min(peers, default=PeerTime(math.nan, "", math.nan))
    by_way = {
        way: min((each.us for each in peers if each.way.startswith(way)), default=math.nan)
        for way in arguments.peers
    }
    return {
        "model": case.name,
        "batch": case.batch,
        "unrefined us": unrefined.us,
        "kernfit us": ours.us,
        **{f"{way} us": each for way, each in by_way.items()},
        "ratio": peer.us / ours.us,
        **generated_kernels(case, arguments),
        "error": f"{ours.error:.1e}",
        "PyTorch's": f"{peer.error:.1e}",
    }


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", type=case_of, help="by default, the suite")
    parser.add_argument("--tune", metavar="TIME", help="first tune each model for this long")
    parser.add_argument(
        "--refine", metavar="TIME", help="also build with --refine, and take that for the ratio"
    )
    parser.add_argument("--peers", nargs="*", choices=[EAGER, COMPILED, AUTOTUNED], default=[EAGER, COMPILED])
    parser.add_argument("--caches", type=Path, help="for torch.compile's (default: FOLDER/caches)")
    parser.add_argument("--compile-seconds", type=float, default=3600)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The caches are then still saved.
    cases = arguments.cases or SUITE
    for case in cases if arguments.tune else []:
        model = f"{case.stem(arguments.folder)}.onnx"
        kernfit.tune(model, dtype=case.dtype, log=arguments.log, time=arguments.tune)

    deadline = time.monotonic() + arguments.compile_seconds
    caches = arguments.caches or arguments.folder / "caches"
    with closing(Peers(cases, arguments.folder, caches, arguments.peers)) as peers:
        with ThreadPoolExecutor() as pool:
            list(pool.map(partial(build, arguments), cases))
        unready = peers.await_ready(deadline)
        # Only now is the GPU idle.
        versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
        print(torch.cuda.get_device_name(), versions)
        print_table(compare(case, arguments, peers.times(case)) for case in cases)
    if unready:
        raise SystemExit(f"PyTorch failed or ran out of time for {unready}; another run resumes")


if __name__ == "__main__":
    main()
