"""One run of tune_kernel: answers the engine's messages, and keeps the results and the budget."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kernfit._kernel_cache import KernelCache, digest_of
from kernfit._kernel_problem import KernelProblem, cause_of
from kernfit._kernel_space import Params
from kernfit._kernel_strategy import Objective, Search
from kernfit._progress import Progress
from kernfit._script_engine import Engine
from kernfit.util import get_config_string

# With no valid config after this many mistakes, the fault is the kernel's or the caller's.
_MOST_MISTAKES = 32
# What is still compiled when the time is up and no config is valid.
_TRIALS_PAST_THE_TIME = 8
_WRONG = {"verdict": "wrong_result", "message": "the verify function refuses its outputs"}


@dataclass
class KernelTuning:
    problem: KernelProblem
    search: Search
    objective: Objective
    # Judges the outputs that come with a result.
    accepts: Callable[[bytearray], bool] | None
    cache: KernelCache | None
    # All but the candidate that a cached time depends on.
    setting: str
    progress: Progress
    verbose: bool

    results: list[Params] = field(default_factory=list)
    rejected: list[Params] = field(default_factory=list)
    best: Params | None = None
    # Why no config may be valid: the first mistake, or else the first limit that was hit.
    cause: str = "no config meets the restrictions"
    is_out_of_time: bool = False
    _digests: dict[str, str] = field(default_factory=dict)
    _trials: int = 0
    _failed_trials: int = 0
    _mistakes: int = 0

    def run(self, engine: Engine) -> None:
        started = time.monotonic()
        while self.results or self._mistakes < _MOST_MISTAKES:
            elapsed = time.monotonic() - started
            if elapsed > self.search.seconds and (
                self.results or self._failed_trials >= _TRIALS_PAST_THE_TIME
            ):
                self.is_out_of_time = True
                return
            self._show(elapsed)
            if not engine.has_message(0.1):
                continue
            message, outputs = engine.receive()
            if message["type"] == "end":
                return
            params = self.problem.space.params_of(message["config"])
            is_result = message["type"] == "result"
            engine.send(self._record(params, message, outputs) if is_result else self._candidate(params))

    def _show(self, elapsed: float) -> None:
        done = len(self.results) + len(self.rejected)
        shares = (
            done / self.problem.space.size,
            self._trials / self.search.trials,
            elapsed / self.search.seconds,
        )
        best = f"  best {self.objective.name} {self.best[self.objective.name]:.4g}" if self.best else ""
        self.progress.show(min(1, max(shares)), f"{done} configs  {len(self.rejected)} rejected{best}")

    def _candidate(self, params: Params) -> dict[str, Any]:
        if self._trials + 1 > math.ceil(min(self.search.trials, 2**62)):
            return {"stop": True}
        self._trials += 1
        candidate = self.problem.candidate(params)
        if self.cache:
            digest = self._digests[repr(params)] = digest_of(self.setting, candidate)
            if (time_ms := self.cache.find(params, digest)) is not None:
                return self._accept(params, time_ms)
        return candidate

    def _record(self, params: Params, message: dict[str, Any], outputs: bytearray) -> dict[str, Any]:
        if "findings" not in message and self.accepts and not self.accepts(outputs):
            message = {"findings": [_WRONG]}
        if "findings" in message:
            return self._reject(params, message)
        if self.cache:
            self.cache.add(params, self._digests.pop(repr(params)), message["time_us"] / 1e3)
        return self._accept(params, message["time_us"] / 1e3)

    def _accept(self, params: Params, time_ms: float) -> dict[str, Any]:
        result = self.objective.result_of(params, time_ms)
        self.results.append(result)
        self.best = min(self.best or result, result, key=self.objective.rank)
        self._say(get_config_string(result))
        return {"cost": self.objective.cost(result)}

    def _reject(self, params: Params, message: dict[str, Any]) -> dict[str, Any]:
        finding = message["findings"][0]
        is_mistake = finding["verdict"] not in ("resource_overflow", "constraint")
        if not self.rejected or (is_mistake and self._mistakes == 0):
            self.cause = f"{get_config_string(params)}: {cause_of(message)}"
        self._mistakes += is_mistake
        if message.get("before_compiling"):
            self._trials -= 1
        else:
            self._failed_trials += 1
        self.rejected.append({"config": params, "verdict": finding["verdict"], "message": finding["message"]})
        self._say(f"{get_config_string(params)}: {finding['verdict']}: {finding['message']}")
        return {"cost": None}

    def _say(self, line: str) -> None:
        if self.verbose:
            self.progress.make_way()
            print(line)
