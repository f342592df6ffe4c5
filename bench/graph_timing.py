"""The one way in which both sides of a comparison are timed and checked."""

import math
import statistics
from collections.abc import Callable
from functools import cache

import torch

LAUNCHES = 20
REPLAYS = 15


@cache
def _larger_than_l2() -> torch.Tensor:
    return torch.ones(torch.cuda.get_device_properties(0).L2_cache_size, device="cuda")


def error_of(output: torch.Tensor, expected: torch.Tensor, side: str = "", limit: float = math.inf) -> float:
    """The relative error in the L2 norm. Past the limit, or for a NaN, it raises."""
    error = float((output.float().reshape(expected.shape) - expected).norm() / expected.norm())
    if not error <= limit:
        raise RuntimeError(f"{side or 'an output'} is off by {error:.2e}")
    return error


def capture(work: Callable[[], object]) -> torch.cuda.CUDAGraph:
    """It must have run once already: cuDNN tunes itself in its first call, which a graph cannot capture."""
    graph = torch.cuda.CUDAGraph()
    # The default stream cannot be captured. Any other may belong to a green context, and so is kept.
    current = torch.cuda.current_stream()
    stream = torch.cuda.Stream() if current == torch.cuda.default_stream() else current
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        graph.capture_begin()
        try:
            work()
        finally:
            graph.capture_end()
    return graph


def queued_us(replay: Callable[[], object], *, cold: bool = False, replays: int = REPLAYS) -> float:
    """The median time of a call that only queues work. With `cold`, L2 is filled with other data first."""
    replay()
    spans = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(replays)]
    # The GPU waits while all replays are queued, so that no span holds time that Python took.
    torch.cuda._sleep(800_000 * replays)
    for start, end in spans:
        if cold:
            _larger_than_l2().sum()
        start.record()
        replay()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(float(start.elapsed_time(end)) for start, end in spans) * 1000


def time_us(
    launch: Callable[[int], object], *, cold: bool = False, replays: int = REPLAYS, launches: int = LAUNCHES
) -> float:
    """Of one launch in a CUDA graph of launch(0), launch(1), ..."""
    launch(0)
    graph = capture(lambda: [launch(index) for index in range(launches)])
    return queued_us(graph.replay, cold=cold, replays=replays) / launches
