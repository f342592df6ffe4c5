"""Runs Kernel Tuner's strategies in its simulation mode, and notes each distinct look-up."""

import contextlib
import functools
import gzip
import io
import itertools
import json
import random
import tempfile
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import kernel_tuner
import numpy
from kernel_tuner import util
from kernel_tuner.runners.simulation import SimulationRunner

VERSION: str = kernel_tuner.__version__

# All that need no further package, but for brute force and the two that want several objectives.
STRATEGIES = [
    "genetic_algorithm",
    "simulated_annealing",
    "hybrid_vndx",
    "adaptive_tabu_greywolf",
    "greedy_ils",
    "greedy_mls",
    "ordered_greedy_mls",
    "mls",
    "pso",
    "firefly_algorithm",
    "diff_evo",
    "dual_annealing",
    "basinhopping",
    "minimize",
    "random_sample",
    "bayes_opt",
]
# Annealing cools by its max_fevals and stops short of it, so it gets several, and larger ones.
MAX_FEVALS = {"simulated_annealing": [50, 100, 200, 400], "dual_annealing": [600]}
# What bayes_opt knows as a failure. It is told the largest float instead, and takes that for a time.
BAYES_FAILURE = 1e20
# A strategy that only repeats itself would never spend its budget.
MOST_LOOK_UPS = 20000


class Simulation:
    def __init__(self, problem: Path, cache: Path) -> None:
        conditions = json.loads(problem.read_text())["ConfigurationSpace"]["Conditions"]
        self._conditions = [condition["Expression"] for condition in conditions]
        with tempfile.TemporaryDirectory() as folder:
            unzipped = Path(folder) / "cache.json"
            unzipped.write_bytes(gzip.decompress(cache.read_bytes()))
            self._cache = util.read_cache(str(unzipped), open_cache=False)
        self._parameters = {
            name: self._cache["tune_params"][name] for name in self._cache["tune_params_keys"]
        }
        # The simulation stops at a config that was never recorded. Here that is a failed trial.
        for values in itertools.product(*self._parameters.values()):
            failure = dict(zip(self._parameters, values, strict=True)) | {
                "__error__": util.RuntimeFailedConfig()
            }
            self._cache["cache"].setdefault(",".join(map(str, values)), failure)

    def times(self, strategy: str, budget: int, seed: int) -> list[float | None]:
        """Of each distinct config in the order of look-up, in microseconds; None for a failure."""
        seen: dict[tuple[Any, ...], float | None] = {}
        look_ups = itertools.count()
        run = SimulationRunner.run

        @functools.wraps(run)
        def noting(runner: object, configs: list[Any], options: object) -> list[Any]:
            if next(look_ups) > MOST_LOOK_UPS:
                raise util.StopCriterionReached("it only repeats itself")
            results: list[Any] = run(runner, configs, options)
            for result in filter(None, results):
                time = None if "__error__" in result else result["time"] * 1e3
                seen.setdefault(tuple(result[name] for name in self._parameters), time)
            return results

        cost = util.get_result_cost

        def capped(*arguments: object) -> list[float]:
            return [min(value, BAYES_FAILURE) for value in cost(*arguments)]

        random.seed(seed)
        numpy.random.seed(seed)
        name = self._cache["kernel_name"]
        with (
            mock.patch.object(SimulationRunner, "run", noting),
            # Parsing the cache again for each run would take longer than the run.
            mock.patch.object(util, "read_cache", return_value=self._cache),
            mock.patch.object(util, "close_cache"),
            mock.patch.object(util, "get_result_cost", capped if strategy == "bayes_opt" else cost),
            tempfile.NamedTemporaryFile(suffix=".json") as stand_in,
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.suppress(util.StopCriterionReached),
        ):
            kernel_tuner.tune_kernel(
                name,
                f"__global__ void {name}() {{}}",
                self._cache["problem_size"],
                [],
                self._parameters,
                restrictions=list(self._conditions) or None,
                cache=stand_in.name,
                simulation_mode=True,
                quiet=True,
                strategy=strategy,
                strategy_options={"max_fevals": budget},
            )
        return list(seen.values())
