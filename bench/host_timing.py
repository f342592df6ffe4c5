"""Times calls that queue work on a GPU, by the host's clock. `wait` returns once that work is done."""

import statistics
import time
from collections.abc import Callable

CALLS = 30


def queued_us(call: Callable[[], object], wait: Callable[[], object], calls: int = CALLS) -> float:
    """A call's share of many that are queued back to back."""
    wait()
    started = time.perf_counter()
    for _ in range(calls):
        call()
    wait()
    return (time.perf_counter() - started) / calls * 1e6


def waited_us(call: Callable[[], object], wait: Callable[[], object]) -> float:
    """The median time of one call, from an idle GPU to its result."""
    times = []
    for _ in range(CALLS):
        started = time.perf_counter()
        call()
        wait()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e6
