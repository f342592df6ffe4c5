"""Replays recorded spaces with kernfit's default strategy, with random search and with Kernel Tuner.

FOLDER holds KERNEL.t1.json, KERNEL-GPU.t4.json.gz and KERNEL-GPU.cache.json.gz. Each distinct look-up is a
trial, failed or not. It needs no GPU. Exits with 1 if kernfit misses a bar.
"""

import argparse
import gzip
import json
import math
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, geometric_mean, median

BUDGETS = [50, 100, 200]
NEAR = 0.95
LEAST_SAVING = 6

# The times of one run's trials in microseconds, with None for a failure.
Run = list[float | None]


@dataclass(frozen=True)
class Recorded:
    name: str
    problem: Path
    results: Path
    cache: Path
    optimum_us: float

    def fraction(self, runs: list[Run], budget: int) -> float:
        return fmean(self.optimum_us / min(filter(None, run[:budget]), default=math.inf) for run in runs)

    def is_near(self, time_us: float | None) -> bool:
        return time_us is not None and self.optimum_us / time_us >= NEAR

    def trials_to_near(self, runs: list[Run]) -> float:
        return median(next((i for i, t in enumerate(run, 1) if self.is_near(t)), math.inf) for run in runs)


def recorded_in(folder: Path) -> list[Recorded]:
    spaces = []
    for results in sorted(folder.glob("*.t4.json.gz")):
        name = results.name.removesuffix(".t4.json.gz")
        entries = json.loads(gzip.decompress(results.read_bytes()))["results"]
        times = [entry["measurements"][0]["value"] for entry in entries if entry["invalidity"] == "correct"]
        optimum_ms = min(time for time in times if not isinstance(time, str))
        problem = folder / f"{name.partition('-')[0]}.t1.json"
        spaces.append(Recorded(name, problem, results, folder / f"{name}.cache.json.gz", optimum_ms * 1e3))
    return spaces


def kernfit_run(program: Path, space: Recorded, strategy: str, seed: int) -> Run:
    """Goes on until the largest budget is spent and the optimum is near."""
    with tempfile.TemporaryDirectory() as folder:
        log = ["--log", f"{folder}/replay.db"]
        command = [
            str(program),
            "tune",
            str(space.problem),
            "--replay",
            str(space.results),
            *log,
            "--verbose",
        ]
        command += ["--strategy", strategy, "--seed", str(seed), "--trials", "1000000"]
        order, is_near = [], False
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as tuner:
            for line in tuner.stderr or []:
                if not line.startswith("trial "):
                    continue
                _, source_hash, _, time, *_ = line.split()
                order.append(source_hash)
                # The line's time is rounded, so it must be clearly near.
                is_near = is_near or (time != "-" and space.is_near(float(time) * 1.005))
                if is_near and len(order) >= BUDGETS[-1]:
                    tuner.send_signal(signal.SIGINT)
                    tuner.communicate()
                    break
        if tuner.returncode not in (0, 130):
            raise subprocess.CalledProcessError(tuner.returncode, command)
        records = json.loads(subprocess.check_output([program, "log", "list", *log, "--json"]))["records"]
    times = {record["source_hash"]: record["time_us"] for record in records}
    return [times[source_hash] for source_hash in order]


def peer_runs(space: Recorded, seeds: int, kept: Path) -> dict[tuple[str, int], list[Run]]:
    """By strategy and by the budget that it was given. Runs are slow, so they are kept."""
    import kernel_tuner_peer as peer

    simulation = None
    runs = {}
    for strategy in peer.STRATEGIES:
        for budget in peer.MAX_FEVALS.get(strategy, BUDGETS[-1:]):
            file = kept / peer.VERSION / f"{space.name}-{strategy}-{budget}-{seeds}.json"
            if not file.exists():
                print(f"Kernel Tuner {peer.VERSION}: {strategy} on {space.name}", file=sys.stderr)
                simulation = simulation or peer.Simulation(space.problem, space.cache)
                times = [simulation.times(strategy, budget, seed) for seed in range(seeds)]
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(json.dumps(times))
            runs[strategy, budget] = json.loads(file.read_text())
    return runs


def print_row(space: str, search: str, fractions: list[float], last: str) -> None:
    print(
        f"| {space} | {search} | {' | '.join(f'{value:.3f}' for value in fractions)} | {last} |", flush=True
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kernfit", type=Path, default=Path("build/bin/kernfit"))
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--keep", type=Path, default=Path("build/kernel-tuner-runs"), help="the peer's runs")
    options = parser.parse_args()
    spaces = recorded_in(options.folder)
    if not spaces:
        parser.error(f"{options.folder} holds no *.t4.json.gz")

    print(f"| Space | Search | {' | '.join(map(str, BUDGETS))} | Trials to {NEAR:.0%} |")
    print("|---" * (len(BUDGETS) + 3) + "|")
    fractions: dict[str, list[list[float]]] = {"kernfit": [], "Kernel Tuner's best": [], "random": []}
    needed: dict[str, list[float]] = {"kernfit": [], "random": []}
    for space in spaces:
        for search, strategy in [("kernfit", "default"), ("random", "random")]:
            runs = [kernfit_run(options.kernfit, space, strategy, seed) for seed in range(options.seeds)]
            fractions[search].append([space.fraction(runs, budget) for budget in BUDGETS])
            needed[search].append(space.trials_to_near(runs))
            print_row(space.name, search, fractions[search][-1], f"{needed[search][-1]:g}")
        peers = peer_runs(space, options.seeds, options.keep)
        best = [
            max(
                (space.fraction(runs, budget), name)
                for (name, given), runs in peers.items()
                if given >= budget
            )
            for budget in BUDGETS
        ]
        fractions["Kernel Tuner's best"].append([fraction for fraction, _ in best])
        names = ", ".join(name for _, name in best)
        print_row(space.name, f"Kernel Tuner ({names})", fractions["Kernel Tuner's best"][-1], "")

    means = {
        search: [fmean(column) for column in zip(*rows, strict=True)] for search, rows in fractions.items()
    }
    for search, row in means.items():
        print_row("mean", search, row, f"{geometric_mean(needed[search]):.1f}" if search in needed else "")
    saving = geometric_mean(needed["random"]) / geometric_mean(needed["kernfit"])
    print(f"\nRandom search needs {saving:.1f} times the trials. All figures are replayed.")
    is_ahead = all(
        ours >= theirs for ours, theirs in zip(means["kernfit"], means["Kernel Tuner's best"], strict=True)
    )
    return 0 if is_ahead and saving >= LEAST_SAVING else 1


if __name__ == "__main__":
    sys.exit(main())
