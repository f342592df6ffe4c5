"""Kernel Tuner's strategy, strategy_options and objective, in the terms of kernfit's search."""

import math
import numbers
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kernfit._errors import InputError
from kernfit._kernel_launch import evaluated
from kernfit._kernel_space import Params

_STRATEGIES = {
    "brute_force": "exhaustive",
    "exhaustive": "exhaustive",
    "random_sample": "random",
    "random": "random",
    "bayes_opt": "bayes",
    "bayes": "bayes",
}
# Kernel Tuner's other optimisers. Each looks for the best config within a budget, as the Bayesian one does.
_OPTIMISERS = (
    "basinhopping diff_evo dual_annealing firefly_algorithm genetic_algorithm greedy_ils greedy_mls minimize "
    "mls ordered_greedy_mls pso simulated_annealing"
)
_DEFAULT_TRIALS = 100
_DEFAULT_FRACTION = 0.1
# Names of objectives that are maximised unless the caller says otherwise.
_RATES = (
    "gflop/s",
    "tflop/s",
    "gflops",
    "tflops",
    "gb/s",
    "tb/s",
    "gflops/w",
    "tflops/w",
    "gflop/j",
    "tflop/j",
)


@dataclass(frozen=True)
class Search:
    strategy: str
    trials: float
    seconds: float


def _positive(value: object, place: str) -> float:
    if not isinstance(value, numbers.Real) or not float(value) > 0:
        raise InputError(f"{place} must be a number above 0, not {value!r}")
    return float(value)


def _cap_on_seconds() -> float:
    text = os.environ.get("KERNFIT_KERNEL_SECONDS")
    try:
        return _positive(float(text or "inf"), "KERNFIT_KERNEL_SECONDS")
    except ValueError:
        raise InputError(f"KERNFIT_KERNEL_SECONDS must be a number above 0, not {text!r}") from None


def search_of(strategy: object, options: Mapping[str, object] | None, space_size: int) -> Search:
    for name in sorted(set(options or ()) - {"max_fevals", "time_limit", "fraction"}):
        raise InputError(
            f"strategy_options: '{name}' is not supported; max_fevals, time_limit and fraction are"
        )
    limits = {
        name: _positive(value, f"strategy_options['{name}']") for name, value in (options or {}).items()
    }
    seconds = min(limits.get("time_limit", math.inf), _cap_on_seconds())
    trials = min(limits.get("max_fevals", math.inf), limits.get("fraction", math.inf) * max(space_size, 1))
    if strategy is None:
        # Where not every config will be tried, the order matters.
        return Search("bayes" if min(seconds, trials) < math.inf else "exhaustive", trials, seconds)
    if strategy in _OPTIMISERS.split():
        warnings.warn(f"strategy: kernfit's Bayesian search takes the place of '{strategy}'", stacklevel=3)
        strategy = "bayes"
    if not isinstance(strategy, str) or strategy not in _STRATEGIES:
        raise InputError(
            f"strategy: {strategy!r} is not supported; brute_force, random_sample and bayes_opt are"
        )
    kind = _STRATEGIES[strategy]
    usual = {"bayes": _DEFAULT_TRIALS, "random": _DEFAULT_FRACTION * space_size, "exhaustive": math.inf}[kind]
    return Search(kind, trials if limits else usual, seconds)


class Objective:
    """Adds the metrics to results, and ranks them."""

    def __init__(self, name: str | None, is_maximised: bool | None, metrics: Any, names: list[str]) -> None:  # noqa: ANN401
        if not isinstance(metrics or {}, Mapping):
            raise InputError("metrics must be a dict of functions or expressions")
        self._metrics = metrics or {}
        self.name = name or "time"
        for metric in {"time", *names} & set(self._metrics):
            raise InputError(f"metrics: results have a '{metric}' already")
        if self.name not in ("time", *self._metrics, *names):
            raise InputError(f"objective: '{self.name}' is neither time nor among the metrics")
        if is_maximised is None and self.name != "time" and self.name.lower() not in _RATES:
            raise InputError(f"objective_higher_is_better must be given for the objective '{self.name}'")
        self.is_maximised = self.name != "time" if is_maximised is None else is_maximised

    def result_of(self, params: Params, time_ms: float) -> Params:
        result = {**params, "time": time_ms}
        for name, metric in self._metrics.items():
            value = evaluated(metric, result, f"metrics['{name}']")
            result[name] = value.item() if hasattr(value, "item") else value
        if not isinstance(result[self.name], numbers.Real) or not math.isfinite(result[self.name]):
            raise InputError(f"objective: '{self.name}' is {result[self.name]!r} at {params}")
        return result

    def rank(self, result: Params) -> float:
        """The lowest is the best."""
        return float(-result[self.name] if self.is_maximised else result[self.name])

    def cost(self, result: Params) -> float:
        """The search models a positive cost's logarithm. This keeps order and, away from 0, ratios."""
        return math.exp(math.asinh(max(-1e30, min(1e30, self.rank(result) * 1e6))))
