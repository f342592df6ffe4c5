"""Runs Kernel Tuner's CUDA examples on kernfit, with only their imports changed, and says which pass.

    PYTHONPATH=python python bench/kernel_tuner_examples.py KERNEL_TUNER/examples/cuda

Each runs in a copy of the folder, all at once, so the times that they measure mean nothing. One passes if it
exits with 0 and no config gave a wrong result. One that pytest skips does not.
"""

import argparse
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Outcome:
    passed: bool
    seconds: float
    output: str
    remark: str


def with_kernfit(script: str) -> str:
    script = re.sub(
        r"^(\s*)import kernel_tuner\s*?$", r"\1import kernfit as kernel_tuner", script, flags=re.M
    )
    return re.sub(r"^(\s*)from kernel_tuner\b", r"\1from kernfit", script, flags=re.M)


def judged(status: int | None, output: str, is_test: bool) -> tuple[bool, str]:
    lines = output.strip().splitlines() or [""]
    if status is None:
        return False, "out of time"
    if status != 0:
        return False, next((line for line in reversed(lines) if re.match(r"[\w.]+: ", line)), lines[-1])
    if is_test:
        return "passed" in lines[-1] and "skipped" not in lines[-1], lines[-1]
    summaries = [line for line in lines if re.match(r"\d+ valid configs", line)]
    is_sound = all("wrong_result" not in line and "; measured on " in line for line in summaries)
    return is_sound, " | ".join(line.partition(";")[0] for line in summaries)


def run(example: Path, cores: list[int], options: argparse.Namespace) -> Outcome:
    is_test = example.name.startswith("test_")
    command = [sys.executable, *(["-m", "pytest", "-q"] if is_test else []), example.name]
    environment = os.environ | {
        "KERNFIT_KERNEL_SECONDS": str(options.tuning),
        "PYTHONUNBUFFERED": "1",
        "MPLBACKEND": "Agg",
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path[1:]),
    }
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        tempfile.TemporaryFile() as output,
    ):
        shutil.copytree(example.parent, folder, dirs_exist_ok=True)
        Path(folder, example.name).write_text(with_kernfit(example.read_text()))
        # kernfit starts a compiler for each core that it may use.
        process = subprocess.Popen(
            ["taskset", "-c", ",".join(map(str, cores)), *command],
            cwd=folder,
            env=environment | {"TMPDIR": folder},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        status = None
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = process.wait(options.limit)
        if status is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        text = output.read().decode(errors="replace")
    passed, remark = judged(status, text, is_test)
    return Outcome(passed, time.monotonic() - started, text, remark)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the examples' names")
    parser.add_argument("--limit", type=float, default=80, help="seconds for each example")
    parser.add_argument("--tuning", type=float, default=5, help="seconds for each call of tune_kernel")
    parser.add_argument("--jobs", type=int, default=64, help="how many examples run at once")
    parser.add_argument("--logs", type=Path, help="a folder for each example's output")
    options = parser.parse_args()
    examples = [path for path in sorted(options.folder.glob("*.py")) if re.search(options.only, path.stem)]
    if not examples:
        parser.error(f"{options.folder} has no such example")
    cores = sorted(os.sched_getaffinity(0))

    def run_numbered(number: int) -> Outcome:
        return run(examples[number], [cores[(3 * number + i) % len(cores)] for i in range(3)], options)

    passes = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for example, outcome in zip(examples, pool.map(run_numbered, range(len(examples))), strict=True):
            passes += outcome.passed
            verdict = "pass" if outcome.passed else "FAIL"
            print(f"{verdict} {example.stem:32}{outcome.seconds:4.0f} s  {outcome.remark[:170]}", flush=True)
            if options.logs:
                options.logs.mkdir(parents=True, exist_ok=True)
                (options.logs / f"{example.stem}.txt").write_text(outcome.output[-100_000:])
    print(f"{passes} of {len(examples)} examples pass")


if __name__ == "__main__":
    main()
