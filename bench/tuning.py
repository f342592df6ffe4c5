"""Drives the kernfit command as a user would, and notes what tuning costs."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# What Jetsons and RTX cards run.
PORTABLE_FAMILIES = ("mma", "simt", "stem", "strip", "depthwise", "patch")


@dataclass(frozen=True)
class Layer:
    workload: str
    count: int
    flops: int


@dataclass
class TuningCost:
    seconds: float = 0
    # The tuner's own peak, and the peak of it with its compilers and its worker, shared pages counted once.
    tuner_mib: float = 0
    all_processes_mib: float = 0


def keys_of(workload: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in workload.partition(":")[2].split(","))


def with_bias_relu(workload: str) -> str:
    keys = keys_of(workload) | {"epilogue": "bias+relu"}
    return "conv2d:" + ",".join(f"{key}={value}" for key, value in keys.items())


def _proc_mib(pid: int, file: str, field: str) -> float:
    try:
        lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith(field + ":")) / 1024


def _children(pid: int) -> list[int]:
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True, check=False)
    return [int(word) for word in listed.stdout.split()]


class Kernfit:
    def __init__(self, program: Path, log: Path) -> None:
        self._program = str(program)
        self.log = log
        self._log = ["--log", str(log)]

    def with_log(self, log: Path) -> "Kernfit":
        return Kernfit(Path(self._program), log)

    def merge(self, other: Path) -> None:
        self._ask("log", "merge", str(other), *self._log)

    def _ask(self, *arguments: str) -> Any:  # noqa: ANN401
        return json.loads(subprocess.check_output([self._program, *arguments, "--json"]))

    def layers(self, work: list[str]) -> list[Layer]:
        return [Layer(t["workload"], t["count"], t["flops"]) for t in self._ask("tasks", *work)["tasks"]]

    def tune(self, work: list[str], seconds: float, cost: TuningCost) -> dict[str, Any]:
        """Adds to `cost`. Raises unless every task gets a measured winner."""
        command = [self._program, "tune", *work, *self._log, "--time", f"{seconds:.1f}s", "--json"]
        started = time.monotonic()
        with tempfile.TemporaryFile() as output, subprocess.Popen(command, stdout=output) as tuner:
            while tuner.poll() is None:
                family = [tuner.pid, *_children(tuner.pid)]
                together = sum(_proc_mib(pid, "smaps_rollup", "Pss") for pid in family)
                cost.all_processes_mib = max(cost.all_processes_mib, together)
                cost.tuner_mib = max(cost.tuner_mib, _proc_mib(tuner.pid, "status", "VmHWM"))
                time.sleep(0.25)
            output.seek(0)
            text = output.read()
        cost.seconds += time.monotonic() - started
        if tuner.returncode != 0:
            raise subprocess.CalledProcessError(tuner.returncode, command, text)
        result: dict[str, Any] = json.loads(text)
        return result

    def winners(self, device_name: str, folder: Path, sms: int | None = None) -> dict[str, dict[str, Any]]:
        """The records that were measured on this model of GPU, by workload, with kernels in `folder`."""
        records = self._ask("log", "best", *self._log, "--extract", str(folder))["records"]
        return {
            record["workload"]: record
            for record in records
            if record["mode"] == "measured"
            and record["device"].startswith(device_name + ",")
            and (sms is None or f", {sms} SMs," in record["device"])
        }


def benchmark_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--kernfit", type=Path, default=Path(__file__).parent.parent / "build/bin/kernfit")
    parser.add_argument("--log", type=Path, default=Path("kernfit.db"))
    return parser


def kernfit_of(arguments: argparse.Namespace) -> Kernfit:
    return Kernfit(arguments.kernfit, arguments.log)


def print_table(rows: Iterable[dict[str, Any]]) -> None:
    """In Markdown, each row as it comes."""
    for index, row in enumerate(rows):
        if index == 0:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        cells = (f"{value:.2f}" if isinstance(value, float) else str(value) for value in row.values())
        print(f"| {' | '.join(cells)} |", flush=True)
