#!/usr/bin/env python3
"""Exports torchvision's architectures with random weights, an input, and ONNX Runtime's output for it.

It writes NAME.onnx, NAME.input.npy and NAME.expected.npy, and needs no GPU. Other batches than 1 have
their size in the name, as in resnet50-b32.onnx.
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import torchvision

IMAGE_SHAPE = (3, 224, 224)


def stem_of(folder: Path, name: str, batch: int) -> Path:
    return folder / (name if batch == 1 else f"{name}-b{batch}")


def has_batch_norm(model: torch.nn.Module) -> bool:
    return any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules())


def random_model(name: str) -> torch.nn.Module:
    """With their own initial weights, some of these models give a constant, and others overflow f16."""
    torch.manual_seed(0)
    model = torchvision.models.get_model(name)
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d | torch.nn.LayerNorm):
                module.weight.uniform_(0.5, 1)
                module.bias.normal_(0.5 if isinstance(module, torch.nn.BatchNorm2d) else 0, 0.2)
                module.momentum = 1.0
            elif isinstance(module, torch.nn.Conv2d | torch.nn.Linear) and module.bias is not None:
                module.bias.normal_(0, 0.02)
            if isinstance(module, torch.nn.Linear):
                module.weight.normal_(0, module.in_features**-0.5)
        # One pass in training mode sets the batch norms' statistics.
        if has_batch_norm(model):
            model.train()(torch.randn(4, *IMAGE_SHAPE))
    return model.eval()


def export(folder: Path, name: str, batch: int, torchscript: bool, threads: int) -> None:
    torch.set_num_threads(threads)
    stem = stem_of(folder, name, batch)
    model, image = random_model(name), torch.randn(batch, *IMAGE_SHAPE)
    torch.onnx.export(
        model, (image,), f"{stem}.onnx", input_names=["input"], verbose=False, dynamo=not torchscript
    )
    np.save(f"{stem}.input.npy", image.numpy())
    session = onnxruntime.InferenceSession(f"{stem}.onnx")
    np.save(f"{stem}.expected.npy", session.run(None, {"input": image.numpy()})[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", metavar="NAME", help="such as resnet50")
    parser.add_argument("--torchscript", action="store_true", help="use PyTorch's older exporter")
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    cases = [(name, batch) for name in arguments.names for batch in arguments.batch]
    cores = os.cpu_count() or 1
    workers = min(len(cases), max(1, cores // 2))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        exports = [
            pool.submit(export, arguments.folder, *case, arguments.torchscript, cores // workers)
            for case in cases
        ]
        for each in exports:
            each.result()


if __name__ == "__main__":
    main()
