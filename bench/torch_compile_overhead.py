"""What a call through torch.compile costs over a call of the same bundle through kernfit.Model.

    PYTHONPATH=python python bench/torch_compile_overhead.py resnet50 bert,f16,8

"queued" is a call's share of many that are queued back to back, where the host's work may hide behind the
GPU's. "waited" is one call from an idle GPU to its result. Without --time, the kernels are untuned.
"""

import argparse
import gc
import itertools
import multiprocessing
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import kernfit
import torch
from host_timing import queued_us, waited_us
from suite import Case, case_of, random_model

ROUNDS = 15
# So many that the first, which finds the GPU idle, hardly counts.
QUEUED_CALLS = 200

Call = Callable[[], object]


def first(outputs: Any) -> Any:  # noqa: ANN401
    return outputs if torch.is_tensor(outputs) else outputs[0]


def error_of(result: Any, expected: Any) -> float:  # noqa: ANN401
    return float((first(result).float() - first(expected).float()).norm() / first(expected).float().norm())


def idle_backend(graph: Callable[..., Any], _examples: object) -> Callable[..., Any]:
    """A back end that gives its first results again, so that a call is PyTorch's work alone."""
    results: list[Any] = []

    def run(*arguments: object) -> Any:  # noqa: ANN401
        if not results:
            results.append(graph(*arguments))
        return results[0]

    return run


def prepare(case: Case, tuning: str | None) -> tuple[Call, Call, Call, float]:
    """A call of the bundle, one through torch.compile, one of PyTorch's share, and the error."""
    made = random_model(case)
    dtype = torch.float16 if case.dtype == "f16" else torch.float32
    module: Any = made.module
    module.to("cuda", dtype)
    inputs = [x.to("cuda", dtype if x.is_floating_point() else x.dtype) for x in made.inputs.values()]
    options = {"time": tuning, "allow_untuned": tuning is None}
    compiled = torch.compile(module, backend="kernfit", fullgraph=True, options=options)
    result = compiled(*inputs)
    # The very one that the back end runs, so that only the way to it differs.
    [alone] = [each for each in gc.get_objects() if type(each) is kernfit.Model]
    # The graph takes its inputs in the order in which it uses them.
    ordered = min(itertools.permutations(inputs), key=lambda order: error_of(alone(*order), result))
    idle = torch.compile(module, backend=idle_backend, fullgraph=True)
    error = error_of(result, idle(*inputs))
    return lambda: alone(*ordered), lambda: compiled(*inputs), lambda: idle(*inputs), error


def measure(case: Case, tuning: str | None, ready: Any, turn: Any) -> None:  # noqa: ANN401
    warnings.filterwarnings("error", "kernfit leaves")
    torch.set_num_threads(4)
    torch.set_grad_enabled(False)
    started = time.monotonic()
    try:
        alone, compiled, idle, error = prepare(case, tuning)
        print(f"{case.name}: ready in {time.monotonic() - started:.0f} s, error {error:.1e}", flush=True)
    finally:
        ready.wait()
    with turn:
        queued = partial(queued_us, wait=torch.cuda.synchronize, calls=QUEUED_CALLS)
        waited = partial(waited_us, wait=torch.cuda.current_stream().synchronize)
        share = statistics.median(waited_us(idle, wait=lambda: None) for _ in range(ROUNDS))
        print(f"{case.name}: with a back end that does nothing, a call takes {share:.1f} us", flush=True)
        for name, timer, skips_guards in (
            ("queued", queued, False),
            ("waited", waited, False),
            ("waited, without guards", waited, True),
        ):
            with torch.compiler.set_stance(skip_guard_eval_unsafe=skips_guards):
                rounds = [(timer(alone), timer(compiled)) for _ in range(ROUNDS)]
            bundle, through = (statistics.median(times) for times in zip(*rounds, strict=True))
            print(
                f"{case.name} {case.dtype} batch {case.batch}, {name}: bundle {bundle:.1f} us, "
                f"torch.compile {through:.1f} us, {through - bundle:+.1f} us",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", type=case_of)
    parser.add_argument("--time", help="tune each model for this long")
    arguments = parser.parse_args()
    cases = arguments.cases or [Case("resnet50"), Case("bert", batch=8)]
    # The models are prepared side by side, and then timed one at a time.
    context = multiprocessing.get_context("fork")
    ready, turn = context.Barrier(len(cases)), context.Lock()
    workers = [context.Process(target=measure, args=(case, arguments.time, ready, turn)) for case in cases]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    main()
