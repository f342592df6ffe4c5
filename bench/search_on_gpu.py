"""Measures how soon tuning a model converges, and what its log is worth to a second model. It needs a GPU.

The long run resumes the short one. The cubin cache starts empty. Exits with 1 if kernfit misses a bar.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

NEAR = 1.05


@dataclass(frozen=True)
class Run:
    result: dict[str, Any]
    # By workload: the time of each trial as they ended, infinite for a failure.
    trials: dict[str, list[float]]

    def best_us(self) -> dict[str, float]:
        return {task["workload"]: task["best"]["time_us"] for task in self.result["tasks"]}

    def total_us(self) -> float:
        return float(sum(task["count"] * task["best"]["time_us"] for task in self.result["tasks"]))

    def trials_to(self, workload: str, time_us: float) -> int:
        """One more than all of them, if none was that fast."""
        times = self.trials[workload]
        return next((i for i, time in enumerate(times, 1) if time <= time_us), len(times) + 1)


class Tuner:
    def __init__(self, program: Path, folder: Path, dtype: str) -> None:
        self._program = str(program)
        self._folder = folder
        self._flags = ["--dtype", dtype, "--json"]

    def workloads(self, model: str) -> list[str]:
        tasks = json.loads(subprocess.check_output([self._program, "tasks", model, *self._flags]))["tasks"]
        return [task["workload"] for task in tasks]

    def tune(self, name: str, log: str, *words: str) -> Run:
        command = [self._program, "tune", *words, *self._flags, "--verbose", "--log", str(self._folder / log)]
        environment = os.environ | {"XDG_CACHE_HOME": str(self._folder.resolve() / "cache")}
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        (self._folder / f"{name}.json").write_text(done.stdout)
        (self._folder / f"{name}.txt").write_text(done.stderr)
        done.check_returncode()
        result = json.loads(done.stdout)
        listed = subprocess.check_output(
            [self._program, "log", "list", "--json", "--log", self._folder / log]
        )
        times = {
            (r["workload"], r["source_hash"]): r["time_us"] or math.inf for r in json.loads(listed)["records"]
        }
        trials: dict[str, list[float]] = {}
        for line in done.stderr.splitlines():
            if line.startswith("trial "):
                _, source_hash, _, _, _, workload, *_ = line.split()
                trials.setdefault(workload, []).append(times[workload, source_hash])
        return Run(result, trials)


def shape_of(workload: str) -> str:
    return ",".join(key for key in workload.split(",") if not key.startswith("epilogue="))


def converges(tuner: Tuner, model: str, short_s: float, long_s: float) -> bool:
    runs = [tuner.tune("short", "first.db", model, "--time", f"{short_s}s")]
    runs.append(tuner.tune("long", "first.db", model, "--time", f"{long_s - short_s}s"))
    print(f"{model} on {runs[0].result['device']}\n\n| Seconds | Trials | Total us |\n|---|---|---|")
    seconds, trials = 0.0, 0
    for run in runs:
        seconds += run.result["seconds"]
        trials += sum(map(len, run.trials.values()))
        print(f"| {seconds:.0f} | {trials} | {run.total_us():.1f} |")
    ratio = runs[0].total_us() / runs[1].total_us()
    print(f"\nThe short run is {ratio - 1:.1%} slower.\n", flush=True)
    return ratio <= NEAR


def transfers(tuner: Tuner, folder: Path, known: list[str], second: str, trials: int, seeds: int) -> bool:
    layers = [workload for workload in tuner.workloads(second) if workload not in known]
    runs: dict[str, list[Run]] = {"cold": [], "warm": []}
    for seed in range(seeds):
        shutil.copy(folder / "first.db", folder / f"warm{seed}.db")
        for start, done in runs.items():
            name = f"{start}{seed}"
            done.append(tuner.tune(name, f"{name}.db", *layers, "--trials", str(trials), "--seed", str(seed)))

    print("| Layer | New shape | Best us | Trials from an empty log | With the log |\n|---|---|---|---|---|")
    rows = []
    for layer in layers:
        best_us = min(run.best_us()[layer] for done in runs.values() for run in done)
        cold, warm = (fmean(run.trials_to(layer, NEAR * best_us) for run in done) for done in runs.values())
        is_new = shape_of(layer) not in map(shape_of, known)
        rows.append((is_new, cold, warm))
        print(f"| {layer} | {'yes' if is_new else 'no'} | {best_us:.2f} | {cold:g} | {warm:g} |")
    shares = []
    for name, chosen in [("all", rows), ("new shapes", [row for row in rows if row[0]])]:
        cold, warm = sum(row[1] for row in chosen), sum(row[2] for row in chosen)
        shares.append(warm / max(cold, 1))
        print(f"| {name} | | | {cold:g} | {warm:g} |")
    print(f"\nWith the log it takes {shares[0]:.2f} of the trials, and {shares[1]:.2f} on new shapes.")
    return shares[0] <= 0.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", help="a model, such as resnet50.onnx")
    parser.add_argument("second", help="another, such as builtin:resnet18")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the logs")
    parser.add_argument("--kernfit", type=Path, default=Path("build/bin/kernfit"))
    parser.add_argument("--dtype", default="f16")
    parser.add_argument("--short", type=float, default=60, help="seconds")
    parser.add_argument("--long", type=float, default=300, help="seconds, the short run's included")
    parser.add_argument("--trials", type=int, default=80, help="for each of the second model's layers")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    options.out.mkdir(parents=True)
    tuner = Tuner(options.kernfit, options.out, options.dtype)
    first = converges(tuner, options.first, options.short, options.long)
    known = tuner.workloads(options.first)
    second = transfers(tuner, options.out, known, options.second, options.trials, options.seeds)
    return 0 if first and second else 1


if __name__ == "__main__":
    sys.exit(main())
