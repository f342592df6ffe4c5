#!/usr/bin/env python3
"""Runs every winner of a log many times on one random input, and checks that no bit of its output changes.

It needs a GPU and PyTorch. With --runs 2, it is also the program to give to compute-sanitizer or ncu; their
filters (--kernel-name kns=conv2d, and -k conv2d) leave PyTorch's kernels out.
"""

import re
import tempfile
from pathlib import Path

import torch
from plan_runner import PlanRunner
from tuning import benchmark_parser, kernfit_of

# Between these many runs, the cache is flushed, so that the blocks do not always meet in the same order.
RUNS_BETWEEN_FLUSHES = 4


def changed_runs(winner: Path, runs: int) -> int:
    """Each run begins with other bytes in its outputs and its scratch buffers."""
    runner = PlanRunner(winner)
    buffers = runner.buffers(runner.random_inputs())
    outputs = [buffers[name].view(torch.uint8) for name in runner.names_of("output")]
    scratch = [buffers[name].view(torch.uint8) for name in runner.names_of("scratch")]
    flush = torch.empty(torch.cuda.get_device_properties(0).L2_cache_size, dtype=torch.uint8, device="cuda")
    first = None
    changed = torch.zeros((), dtype=torch.int64, device="cuda")
    for run in range(runs):
        for buffer in outputs + scratch:
            buffer.fill_(255 - run % 256)
        if run % RUNS_BETWEEN_FLUSHES == 1:
            flush.zero_()
        runner.run(buffers)
        bits = torch.cat([output.flatten() for output in outputs])
        first = bits if first is None else first
        changed += (bits != first).any()
    return int(changed)


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("--plans", type=Path, help="a folder of 'log best --extract', instead of a log")
    parser.add_argument("--match", default="", help="only winners whose workload and config have this regex")
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.plans:
            plans = sorted(arguments.plans.glob("**/plan.json"))
            winners = {str(plan.parent): plan.parent for plan in plans}
        else:
            records = kernfit_of(arguments).winners(torch.cuda.get_device_name(), Path(folder)).values()
            winners = {f"{each['workload']} {each['config']}": Path(each["folder"]) for each in records}
        chosen = [name for name in winners if re.search(arguments.match, name)]
        if not chosen:
            raise SystemExit("there is no such winner for this GPU")
        unsteady = 0
        for name in chosen:
            changed = changed_runs(winners[name], arguments.runs)
            print(f"{f'{changed} runs DIFFER' if changed else 'same'}: {name}", flush=True)
            unsteady += changed > 0
    print(f"{len(chosen) - unsteady} of {len(chosen)} winners gave the same bits in {arguments.runs} runs.")
    raise SystemExit(1 if unsteady else 0)


if __name__ == "__main__":
    main()
