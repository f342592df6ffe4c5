#!/usr/bin/env python3
"""Tunes models on the portable families with this kernfit and with an earlier one, and compares the bundles.

An earlier release does not count the bytes between its kernels. They are counted from its log as built here,
which may have fewer launches than its own bundle, so the saving is a lower bound.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from tuning import PORTABLE_FAMILIES, benchmark_parser, print_table


def ask(program: Path, *words: object) -> Any:  # noqa: ANN401
    return json.loads(subprocess.check_output([program, *map(str, words), "--json"]))


def compare(model: Path, ours: Path, released: Path, folder: Path) -> dict[str, Any]:
    def build(program: Path, log: str, bundle: str) -> Any:  # noqa: ANN401
        return ask(program, "build", model, "--dtype=f16", "--log", folder / log, "-o", folder / bundle)

    def profile(log: str) -> Any:  # noqa: ANN401
        build(ours, log, "new.kfb")
        return ask(ours, "report", folder / "new.kfb", "-o", folder / "report.html")["model"]

    before = profile("released.db")
    now = profile("ours.db")
    return {
        "model": model.stem,
        "released launches": build(released, "released.db", "old.kfb")["launches"],
        "its log's, here": before["launches"],
        "launches": now["launches"],
        "released MiB": before["activation_bytes"] / 2**20,
        "MiB": now["activation_bytes"] / 2**20,
        "fewer bytes": f"{1 - now['activation_bytes'] / before['activation_bytes']:.1%}",
        "released us": ask(released, "run", folder / "old.kfb", "--bench")["latency_us"],
        "us": ask(ours, "run", folder / "new.kfb", "--bench")["latency_us"],
    }


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("released", type=Path, help="the earlier kernfit program")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--time", default="30s", help="for each program, over all the models")
    parser.add_argument("--folder", type=Path, help="keeps the logs, so that another run resumes")
    arguments = parser.parse_args()
    released_families = [family for family in PORTABLE_FAMILIES if family != "patch"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        for program, log, families in (
            (arguments.released, "released.db", released_families),
            (arguments.kernfit, "ours.db", PORTABLE_FAMILIES),
        ):
            flags = ["--dtype=f16", "--family", ",".join(families), "--time", arguments.time]
            ask(program, "tune", *arguments.models, *flags, "--log", folder / log)
        print_table(
            compare(model, arguments.kernfit, arguments.released, folder) for model in arguments.models
        )


if __name__ == "__main__":
    main()
