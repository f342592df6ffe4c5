"""tune_kernel and run_kernel, with Kernel Tuner's arguments in its order. docs/migrating.md lists them."""

import numbers
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernfit._errors import BrokenEnvironment, InputError, Rejected
from kernfit._kernel_cache import KernelCache, digest_of
from kernfit._kernel_data import Array, KernelData
from kernfit._kernel_launch import KernelLaunch, read_source
from kernfit._kernel_problem import KernelProblem, cause_of
from kernfit._kernel_space import KernelSpace, Params
from kernfit._kernel_strategy import Objective, search_of
from kernfit._kernel_tuning import KernelTuning
from kernfit._progress import Progress
from kernfit._script_engine import Engine
from kernfit.util import get_config_string

# The flags of `kernfit tune` that may be given as keywords.
_FLAGS = "board_timeout compile_timeout jobs key_file link_timeout nvrtc remote target trial_timeout"

_LACKING = {
    "platform": "it is for OpenCL",
    "texmem_args": "kernfit has no texture memory",
    "compiler": "NVRTC compiles, or nvcc where the source needs it; nvrtc= chooses the former",
    "log": "verbose=True prints every config, and cache= keeps the results",
    "simulation_mode": "'kernfit tune --replay' searches a cache",
    "observers": "kernfit measures only time",
    "objectives": "give one objective",
}


def _refuse_unsupported(lang: object, flags: Mapping[str, object], **lacking: object) -> None:
    for name in sorted(set(flags) - set(_FLAGS.split())):
        raise InputError(f"the argument '{name}' is not supported")
    for name in (name for name, value in lacking.items() if value):
        raise InputError(f"the argument '{name}' is not supported: {_LACKING[name]}")
    if lang is not None and str(lang).lower() not in ("cuda", "cupy", "nvcuda", "pycuda"):
        raise InputError(f"lang={lang!r} is not supported: kernfit tunes CUDA kernels, without host code")


def _whole(value: object, least: int, name: str) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**31:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}")
    return int(value)


def _folder() -> tempfile.TemporaryDirectory[str]:
    # A compiler that was cut short may still be writing there.
    return tempfile.TemporaryDirectory(prefix="kernfit-", ignore_cleanup_errors=True)


def _conclude(tuning: KernelTuning, board: dict[str, Any], is_checked: bool, quiet: bool) -> dict[str, Any]:
    if tuning.best is None:
        raise Rejected(f"none of the {len(tuning.rejected)} configs that were tried is valid; {tuning.cause}")
    verdicts = Counter(each["verdict"] for each in tuning.rejected)
    if verdicts["wrong_result"]:
        first = next(each for each in tuning.rejected if each["verdict"] == "wrong_result")
        warnings.warn(
            f"{verdicts['wrong_result']} configs give wrong results and are left out, such as "
            f"{get_config_string(first['config'])}: {first['message']}",
            stacklevel=3,
        )
    if board["mode"] != "measured":
        warnings.warn(f"the times are predicted, and no output was checked: {board['reason']}", stacklevel=3)
    if not quiet:
        counts = "".join(f", {count} {verdict}" for verdict, count in verdicts.items())
        print(
            f"{len(tuning.results)} valid configs{counts}; {board['mode']} on {board['device']}"
            + ("" if is_checked else "; outputs not checked")
            + ("; the time ran out" if tuning.is_out_of_time else "")
        )
        print(f"Best config: {get_config_string(tuning.best)}")
    return {
        "device_name": board["device"],
        **{key: board[key] for key in ("mode", "target", "toolchain")},
        "strategy": tuning.search.strategy,
        "objective": tuning.objective.name,
        "checked": is_checked,
        "best_config": tuning.best,
        "rejected": tuning.rejected,
    }


def tune_kernel(
    kernel_name: str,
    kernel_source: object,
    problem_size: object,
    arguments: Sequence[Array],
    tune_params: Mapping[str, Iterable[object]],
    grid_div_x: object = None,
    grid_div_y: object = None,
    grid_div_z: object = None,
    restrictions: object = None,
    answer: Sequence[Array] | None = None,
    atol: float = 1e-6,
    verify: Callable[..., object] | None = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, object] | None = None,
    cmem_args: Mapping[str, Array] | None = None,
    texmem_args: object = None,
    compiler: object = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, object] | None = None,
    log: object = None,
    iterations: int = 7,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    strategy: object = None,
    strategy_options: Mapping[str, object] | None = None,
    cache: str | Path | None = None,
    metrics: Mapping[str, object] | None = None,
    simulation_mode: object = None,
    parallel: object = None,
    observers: object = None,
    objective: str | None = None,
    objective_higher_is_better: bool | None = None,
    objectives: object = None,
    seed: int | None = None,
    **flags: object,
) -> tuple[list[Params], dict[str, Any]]:
    """Gives each valid config with its time in milliseconds and its metrics, and a dict about the run.

    That dict has "best_config", and under "rejected" each other config with its verdict. Raises Rejected if
    no config is valid. `flags` are those of `kernfit tune` for boards and compilers, such as `remote`.
    """
    started = time.monotonic()
    _refuse_unsupported(
        lang,
        flags,
        platform=platform,
        texmem_args=texmem_args,
        compiler=compiler,
        log=log,
        simulation_mode=simulation_mode,
        observers=observers,
        objectives=objectives,
    )
    if not isinstance(parallel, bool | None):
        raise InputError("parallel: a number of workers is not supported; name each board with remote=")
    if not isinstance(atol, numbers.Real) or not 0 <= float(atol) <= 1e30:
        raise InputError(f"atol must be a number from 0 to 1e30, not {atol!r}")
    source, file = read_source(kernel_source)
    divisors = (grid_div_x, grid_div_y, grid_div_z)
    launch = KernelLaunch(source, problem_size, divisors, block_size_names, smem_args, defines)
    space = KernelSpace(tune_params, restrictions)
    search = search_of(strategy, strategy_options, space.size)
    goal = Objective(objective, objective_higher_is_better, metrics, list(space.values))

    with _folder() as name, Progress(quiet) as progress:
        folder = Path(name)
        data = KernelData(arguments, cmem_args, folder)
        options = compiler_options or ()
        problem = KernelProblem(
            kernel_name, file, launch, space, data, list(cmem_args or ()), options, folder
        )
        fetched = data.answered(answer) if verify else []
        references = data.t1_references(answer, float(atol)) if answer is not None and not verify else []
        opening = problem.opening(references) | {
            "strategy": search.strategy,
            "seed": _whole(seed or 0, 0, "seed"),
            "replays": _whole(iterations, 1, "iterations"),
            "fetch": data.names_of(fetched),
        }
        table = space.table()

        def accepts(payload: bytearray) -> bool:
            outputs = data.outputs(fetched, payload)
            return bool(verify and verify(answer, [outputs.get(i) for i in range(len(arguments))], atol=atol))

        with Engine({"device": device or None, **flags}, folder, progress) as engine:
            engine.send(opening, table)
            board, _ = engine.receive()
            engine.send({})
            is_measured = board["mode"] == "measured"
            header = {"device_name": board["device"], "mode": board["mode"], "kernel_name": kernel_name}
            header |= {
                "tune_params_keys": list(space.values),
                "tune_params": space.values,
                "objective": "time",
            }
            kept = KernelCache(cache, header) if cache else None
            check = [[each["TargetName"] for each in references], fetched, float(atol)]
            setting = digest_of(board["toolchain"], board["headers"], list(options), data.layout(), check)
            judge = accepts if verify and is_measured else None
            tuning = KernelTuning(
                problem, search, goal, judge, kept, setting, progress, verbose and not quiet
            )
            try:
                tuning.run(engine)
            finally:
                if kept:
                    kept.save()
    env = _conclude(tuning, board, is_measured and bool(references or verify), quiet)
    return tuning.results, env | {"iterations": int(iterations), "seconds": time.monotonic() - started}


def run_kernel(
    kernel_name: str,
    kernel_source: object,
    problem_size: object,
    arguments: Sequence[Array],
    params: Mapping[str, object],
    grid_div_x: object = None,
    grid_div_y: object = None,
    grid_div_z: object = None,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, object] | None = None,
    cmem_args: Mapping[str, Array] | None = None,
    texmem_args: object = None,
    compiler: object = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, object] | None = None,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    log: object = None,
    **flags: object,
) -> list[Array]:
    """Runs one config once, and gives copies of the arguments as the kernel left them.

    Raises Rejected if the verifier rejects the kernel, or if it faults, hangs or writes outside an array.
    """
    _refuse_unsupported(lang, flags, platform=platform, texmem_args=texmem_args, compiler=compiler, log=log)
    if not isinstance(params, Mapping):
        raise InputError("params must be a dict, with one value for each parameter")
    source, file = read_source(kernel_source)
    divisors = (grid_div_x, grid_div_y, grid_div_z)
    launch = KernelLaunch(source, problem_size, divisors, block_size_names, smem_args, defines)
    space = KernelSpace({name: [value] for name, value in params.items()})

    with _folder() as name, Progress(quiet) as progress:
        folder = Path(name)
        data = KernelData(arguments, cmem_args, folder)
        options = compiler_options or ()
        problem = KernelProblem(
            kernel_name, file, launch, space, data, list(cmem_args or ()), options, folder
        )
        arrays = data.answered(None)
        once = {"strategy": "exhaustive", "seed": 0, "replays": 0, "fetch": data.names_of(arrays)}
        opening = problem.opening() | once
        with Engine({"device": device or None, **flags}, folder, progress) as engine:
            engine.send(opening)
            board, _ = engine.receive()
            if board["mode"] != "measured":
                raise BrokenEnvironment(
                    f"run_kernel needs a {board['target']} to run on, and {board['reason']}"
                )
            engine.send({})
            engine.send(problem.candidate(space.params_of(engine.receive()[0]["config"])))
            result, payload = engine.receive()
    if "findings" in result:
        raise Rejected(cause_of(result))
    outputs = data.outputs(arrays, payload)
    return [outputs.get(index, argument) for index, argument in enumerate(arguments)]
