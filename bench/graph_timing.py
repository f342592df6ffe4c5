"""The one way in which both sides of a comparison are timed."""

import statistics
from collections.abc import Callable
from functools import cache

import torch

LAUNCHES = 20
REPLAYS = 15


@cache
def _larger_than_l2() -> torch.Tensor:
    return torch.ones(torch.cuda.get_device_properties(0).L2_cache_size, device="cuda")


def time_us(launch: Callable[[int], object], *, cold: bool = False) -> float:
    """The median over replays of a CUDA graph of launch(0), launch(1), ...

    With `cold`, L2 is read full of other data before each replay.
    """
    launch(0)  # cuDNN tunes itself in its first call, which a graph cannot capture.
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        graph.capture_begin()
        try:
            for index in range(LAUNCHES):
                launch(index)
        finally:
            graph.capture_end()
    graph.replay()

    spans = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(REPLAYS)]
    # The GPU waits while all replays are queued, so that no span holds time that Python took.
    torch.cuda._sleep(4_000_000)
    for start, end in spans:
        if cold:
            _larger_than_l2().sum()
        start.record()
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(float(start.elapsed_time(end)) for start, end in spans) * 1000 / LAUNCHES
