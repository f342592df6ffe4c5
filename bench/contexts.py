#!/usr/bin/env python3
"""Runs a bundle in several contexts, each from its own thread and stream. It needs a GPU and PyTorch."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from tuning import print_table

sys.path.insert(0, str(Path(__file__).parent.parent / "python"))
import kernfit

RUNS = 2000


def runs_a_second(contexts: list[kernfit.Model]) -> float:
    """Each context has other inputs, and must give what it gives alone."""
    inputs = [[torch.rand(tensor.shape, device="cuda") for tensor in model.inputs] for model in contexts]
    expected = [contexts[0](*given) for given in inputs]
    outputs = [[torch.empty_like(output) for output in each] for each in expected]
    streams = [torch.cuda.Stream() for _ in contexts]
    torch.cuda.synchronize()

    def work(number: int) -> None:
        with torch.cuda.stream(streams[number]):
            for _ in range(RUNS):
                contexts[number](*inputs[number], out=outputs[number])
        streams[number].synchronize()

    started = time.perf_counter()
    with ThreadPoolExecutor(len(contexts)) as threads:
        list(threads.map(work, range(len(contexts))))
    seconds = time.perf_counter() - started
    if not all(torch.equal(found[0], wanted[0]) for found, wanted in zip(outputs, expected, strict=True)):
        raise SystemExit("contexts that run together give other results")
    return RUNS * len(contexts) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    bundle = parser.parse_args().bundle
    free = torch.cuda.mem_get_info()[0]
    contexts = [kernfit.Model(bundle)]
    first = free - torch.cuda.mem_get_info()[0]
    contexts += [contexts[0].new_context() for _ in range(3)]
    others = free - torch.cuda.mem_get_info()[0] - first
    print(f"The first context takes {first >> 20} MiB, and each other {others // 3 >> 20}.\n")
    print_table(
        {"contexts": count, "runs a second": runs_a_second(contexts[:count])} for count in (1, 1, 2, 4)
    )


if __name__ == "__main__":
    main()
