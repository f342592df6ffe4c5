#!/usr/bin/env python3
"""Exports torchvision's architectures with random weights, an input, and ONNX Runtime's output for it.

It writes NAME.onnx, NAME.pt, NAME.input.npy and NAME.expected.npy, and needs no GPU.
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import torchvision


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
        model.train()(torch.randn(4, 3, 224, 224))
    return model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", metavar="NAME", help="such as resnet50")
    parser.add_argument("--torchscript", action="store_true", help="use PyTorch's older exporter")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        stem = arguments.folder / name
        model, image = random_model(name), torch.randn(1, 3, 224, 224)
        torch.save(model, f"{stem}.pt")
        torch.onnx.export(
            model,
            (image,),
            f"{stem}.onnx",
            input_names=["input"],
            verbose=False,
            dynamo=not arguments.torchscript,
        )
        np.save(f"{stem}.input.npy", image.numpy())
        np.save(
            f"{stem}.expected.npy",
            onnxruntime.InferenceSession(f"{stem}.onnx").run(None, {"input": image.numpy()})[0],
        )


if __name__ == "__main__":
    main()
