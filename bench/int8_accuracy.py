#!/usr/bin/env python3
"""Calibrates ImageNet classifiers on every fifth picture of a folder, and scores them on the others.

The folder has one picture of each class, and their names sort in the order of the classes. Each model has a
free batch size. Its quantised form is left beside it as NAME.qdq.onnx.
It needs a GPU, Pillow and ONNX Runtime.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image, ImageOps
from tuning import benchmark_parser, print_table

sys.path.insert(0, str(Path(__file__).parent.parent / "python"))
import kernfit

SIDE, SHORTER_SIDE, BATCH = 224, 236, 32
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def pixels_of(file: Path) -> Any:  # noqa: ANN401
    square = ImageOps.fit(
        Image.open(file).convert("RGB"), (SHORTER_SIDE, SHORTER_SIDE), Image.Resampling.BICUBIC
    )
    pixels = np.asarray(ImageOps.crop(square, (SHORTER_SIDE - SIDE) // 2))
    return ((pixels - MEAN) / DEVIATION).transpose(2, 0, 1).astype(np.float32)


def score(model: Path, files: list[Path], log: Path, folder: Path) -> dict[str, Any]:
    quantised = model.with_suffix(".qdq.onnx")
    kernfit.build(
        model,
        folder / "int8.kfb",
        dtype="int8",
        samples=folder,
        image_size=SHORTER_SIDE,
        image_mean=MEAN,
        image_scale=tuple(f"1/{each}" for each in DEVIATION),
        save_qdq=quantised,
        batch=BATCH,
        log=log,
        allow_untuned=True,
    )
    labels = np.array([label for label in range(len(files)) if label % 5 != 0])
    batches = np.split(np.stack([pixels_of(files[label]) for label in labels]), len(labels) // BATCH)
    bundle, session = kernfit.Model(folder / "int8.kfb"), onnxruntime.InferenceSession(model)
    ours = np.concatenate([bundle(np.ascontiguousarray(batch))[0] for batch in batches]).argmax(1)
    name = session.get_inputs()[0].name
    theirs = np.concatenate([session.run(None, {name: batch})[0] for batch in batches]).argmax(1)
    return {
        "model": model.stem,
        "pictures": len(labels),
        "FP32 top-1": 100 * float(np.mean(theirs == labels)),
        "INT8 top-1": 100 * float(np.mean(ours == labels)),
        "same top class": 100 * float(np.mean(ours == theirs)),
    }


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("models", nargs="+", type=Path)
    arguments = parser.parse_args()
    files = sorted(file.resolve() for file in arguments.pictures.iterdir() if file.suffix.lower() == ".jpeg")
    with tempfile.TemporaryDirectory() as folder:
        for file in files[::5]:
            (Path(folder) / file.name).symlink_to(file)
        print_table(score(model, files, arguments.log, Path(folder)) for model in arguments.models)


if __name__ == "__main__":
    main()
