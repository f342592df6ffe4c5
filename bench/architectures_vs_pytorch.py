#!/usr/bin/env python3
"""Exports public architectures, builds and runs each in f32 and f16, and compares it with PyTorch's FP32.

docs/performance.md gives the method. It needs a GPU, PyTorch, torchvision, timm, transformers and
Ultralytics. A folder that it has filled is reused.
"""

import json
import multiprocessing
import os
import subprocess
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from architectures import ARCHITECTURES, export
from tuning import benchmark_parser, print_table

# Each takes a few GiB.
MOST_PROCESSES = 16
F32_LIMIT = 1e-4
# Of a detection's numbers, relative to the largest in their column.
DETECTION_LIMIT = 1e-3

Arrays = list[Any]


def flattened(outputs: Any) -> Arrays:  # noqa: ANN401
    if isinstance(outputs, torch.Tensor):
        return [outputs.float().cpu().numpy()]
    return [array for part in outputs for array in flattened(part)]


def relative_error(found: Arrays, expected: Arrays) -> float:
    """In the L2 norm, of the worst output."""
    if [array.shape for array in found] != [array.shape for array in expected]:
        return float("inf")
    errors = [
        np.linalg.norm(a.astype("f8") - b) / np.linalg.norm(b) for a, b in zip(found, expected, strict=True)
    ]
    return float(np.nan_to_num(np.max(errors), nan=np.inf))


def detections(outputs: Arrays) -> Any:  # noqa: ANN401
    """A row for each. Ultralytics pads its one output with zeros, and torchvision has an output a column."""
    if outputs[0].ndim == 3:
        return outputs[0][0][outputs[0][0].any(1)]
    return np.column_stack(outputs[:3])


def same_detections(found: Arrays, expected: Arrays) -> tuple[int, int]:
    ours, theirs = detections(found), detections(expected)
    distances = (np.abs(ours[:, None] - theirs) / (np.abs(theirs).max(0) + 1e-9)).max(2) <= DETECTION_LIMIT
    return min(distances.any(0).sum(), distances.any(1).sum()), max(len(ours), len(theirs))


def prepare(name: str, folder: Path) -> dict[str, Any]:
    """Writes the model, its inputs and PyTorch's outputs."""
    notes = folder / "pytorch.json"
    if notes.exists():
        return dict(json.loads(notes.read_text()))
    (folder / "samples").mkdir(parents=True, exist_ok=True)
    exported = export(name, folder / "model.onnx")
    np.savez(folder / "samples/0.npz", **{key: value.numpy() for key, value in exported.inputs.items()})
    module: Any = exported.module
    with torch.no_grad():
        expected = flattened(module(*exported.inputs.values()))
        np.savez(folder / "expected.npz", *expected)
        facts: dict[str, Any] = {"detects": exported.detects, "candidates": exported.candidates}
        if not exported.detects:
            narrow = [
                x.cuda().half() if x.is_floating_point() else x.cuda() for x in exported.inputs.values()
            ]
            facts["f16_error"] = relative_error(flattened(module.cuda().half()(*narrow)), expected)
    notes.write_text(json.dumps(facts))
    return facts


def kernfit_outputs(kernfit: Path, folder: Path, dtype: str) -> Arrays:
    command = [
        str(kernfit),
        "run",
        "model.onnx",
        "--dtype",
        dtype,
        "--input",
        "samples/0.npz",
        "--output",
        dtype,
    ]
    run = subprocess.run([*command, "--json"], cwd=folder, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        raise RuntimeError(
            f"exit {run.returncode}: {' '.join(run.stderr.split('kernfit: ')[-1].split())[:300]}"
        )
    return [np.load(folder / output["file"]) for output in json.loads(run.stdout)["outputs"]]


def compare(kernfit: Path, root: Path, name: str) -> dict[str, Any]:
    torch.set_num_threads(2)
    folder = root / name
    row: dict[str, Any] = {"model": name, "exporter": "default" if ARCHITECTURES[name][1] else "older"}
    row |= dict.fromkeys(("f32", "f16", "PyTorch's f16"), "")
    try:
        facts = prepare(name, folder)
        expected = list(np.load(folder / "expected.npz").values())
        wide, narrow = (kernfit_outputs(kernfit, folder, dtype) for dtype in ("f32", "f16"))
    except Exception as error:
        return row | {"agrees": f"no, {str(error).strip().splitlines()[0]}"}
    if facts["detects"]:
        same, kept = same_detections(wide, expected)
        row["f32"] = f"{same} of {kept} detections" + f", from {facts['candidates']}" * (
            facts["candidates"] > 0
        )
        rest = 1 if wide[0].ndim == 3 else len(wide)
        agrees = same == kept and (
            rest == len(wide) or relative_error(wide[rest:], expected[rest:]) <= F32_LIMIT
        )
        agrees = agrees and all(np.isfinite(output).all() for output in narrow)
    else:
        errors = relative_error(wide, expected), relative_error(narrow, expected), facts["f16_error"]
        row |= {
            key: f"{error:.1e}" for key, error in zip(("f32", "f16", "PyTorch's f16"), errors, strict=True)
        }
        agrees = errors[0] <= F32_LIMIT and errors[1] <= 2 * errors[2] and np.isfinite(errors[1])
    return row | {"agrees": "yes" if agrees else "no"}


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    arguments = parser.parse_args()
    names = arguments.names or list(ARCHITECTURES)
    work = partial(compare, arguments.kernfit.resolve(), arguments.folder.resolve())
    with ProcessPoolExecutor(
        min(os.cpu_count() or 1, MOST_PROCESSES), multiprocessing.get_context("spawn")
    ) as pool:
        print_table(pool.map(work, names))


if __name__ == "__main__":
    main()
