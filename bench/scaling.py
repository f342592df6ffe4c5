#!/usr/bin/env python3
"""How the time and the memory of `kernfit tasks`, `build` and `report` grow with their input.

It needs GNU time, and the onnx package, which scripts/setup puts into .deps/oracle.
"""

import argparse
import contextlib
import resource
import sqlite3
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx

KERNFIT = Path(__file__).resolve().parent.parent / "build/bin/kernfit"
RUNS = 9


def larger_model(source: Path, factor: int, folder: Path) -> tuple[str, list[str]]:
    """Copies side by side. Each has a batch size of its own, so that the tasks multiply too.

    A layer behind a Reshape to a fixed batch, such as a classifier's last, is a task only in the first.
    """
    model = onnx.load(source, load_external_data=False)
    whole = onnx.GraphProto(name="copies")
    for copy in range(factor):
        graph = onnx.compose.add_prefix_graph(model.graph, f"copy{copy}/")
        graph.input[0].type.tensor_type.shape.dim[0].dim_value = copy + 1
        for field in ("node", "initializer", "input", "output"):
            getattr(whole, field).extend(getattr(graph, field))
    model.graph.CopyFrom(whole)
    path = folder / f"{factor}.onnx"
    path.write_bytes(model.SerializeToString())
    return f"{len(whole.node)} nodes", ["tasks", str(path)]


def deeper_model(factor: int, folder: Path) -> tuple[str, list[str]]:
    """A chain of convolutions, every other one with a residual, and a generated kernel after every fourth."""
    make = onnx.helper.make_node
    layers = 2500 * factor
    nodes, weights = [], []
    for i in range(layers):
        values = [(i + j) % 97 / 97 for j in range(16 * 16)]
        weights.append(onnx.helper.make_tensor(f"w{i}", onnx.TensorProto.FLOAT, (16, 16, 1, 1), values))
        nodes.append(make("Conv", [f"x{i}", f"w{i}"], [f"c{i}"]))
        nodes.append(
            make("Add", [f"c{i}", f"x{i - 1}"], [f"s{i}"]) if i % 2 else make("Relu", [f"c{i}"], [f"s{i}"])
        )
        nodes.append(make("Identity" if i % 4 else "Sin", [f"s{i}"], [f"x{i + 1}"]))
    first, last = (
        onnx.helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, (1, 16, 8, 8))
        for i in (0, layers)
    )
    path = folder / "deep.onnx"
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "deep", [first], [last], weights)), path)
    flags = ["--target=t4", "--allow-untuned", f"--log={folder}/none.db", f"--output={folder}/deep.kfb"]
    return f"{layers} layers", ["build", str(path), *flags]


def longer_log(source: Path, factor: int, folder: Path) -> tuple[str, list[str]]:
    """Each trial again and again, under other hashes."""
    path = folder / f"{factor}.db"
    with (
        contextlib.closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as original,
        contextlib.closing(sqlite3.connect(path)) as log,
    ):
        original.backup(log)
        names = [row[1] for row in log.execute("PRAGMA table_info(trials)")]
        kept = ", ".join(name for name in names if name not in ("id", "source_hash"))
        (last,) = log.execute("SELECT max(id) FROM trials").fetchone()
        log.executemany(
            f"INSERT INTO trials (source_hash, {kept}) "
            f"SELECT source_hash || ?, {kept} FROM trials WHERE id <= ?",
            [(f"-{copy}", last) for copy in range(1, factor)],
        )
        log.commit()
        (trials,) = log.execute("SELECT count(*) FROM trials").fetchone()
    return f"{trials} trials", ["report", "--log", str(path), "-o", str(folder / "report.html")]


def cost_of(kernfit: Path, words: list[str]) -> tuple[float, float]:
    """CPU milliseconds and peak MiB. GNU time starts it, since a child of Python inherits Python's peak."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    ended = subprocess.run(["time", "-f", "%M", kernfit, *words], capture_output=True, text=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return 1e3 * seconds, int(ended.stderr.split()[-1]) / 1024


def measure(
    kernfit: Path, enlarge: Callable[[int, Path], tuple[str, list[str]]], factors: tuple[int, ...]
) -> None:
    last = None
    for factor in factors:
        with tempfile.TemporaryDirectory() as folder:
            size, words = enlarge(factor, Path(folder))
            times, peaks = zip(*(cost_of(kernfit, words) for _ in range(RUNS)), strict=True)
        time, peak = statistics.median(times), max(peaks)
        growth = (
            f"  {time / last[0]:.1f} times the time, {peak / last[1]:.1f} times the memory" if last else ""
        )
        print(f"{words[0]:<7}{size:>15}{time:9.1f} ms{peak:7.1f} MiB{growth}")
        last = time, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX file, such as ResNet-50")
    parser.add_argument("log", type=Path, help="the log of a usual run")
    parser.add_argument("--kernfit", type=Path, default=KERNFIT)
    arguments = parser.parse_args()
    measure(arguments.kernfit, partial(larger_model, arguments.model), (1, 10, 100))
    measure(arguments.kernfit, deeper_model, (1, 4, 16))
    measure(arguments.kernfit, partial(longer_log, arguments.log), (1, 10, 100))


if __name__ == "__main__":
    main()
