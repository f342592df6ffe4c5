#!/usr/bin/env python3
"""Builds what export_models.py wrote, checks it against ONNX Runtime, and times it beside PyTorch.

Each case is NAME,DTYPE. Tune the models into the log first. docs/performance.md gives the method.
"""

import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from graph_timing import capture, queued_us
from torch.fx.experimental.optimization import fuse
from tuning import benchmark_parser, print_table

sys.path.insert(0, str(Path(__file__).parent.parent / "python"))
import kernfit


def error_of(output: torch.Tensor, expected: torch.Tensor) -> float:
    return float((output.float() - expected).norm() / expected.norm())


def time_pytorch(path: Path, image: torch.Tensor, expected: torch.Tensor) -> tuple[float, float]:
    """The time and the error in the faster of its two layouts, with batch norm folded, under a CUDA graph."""
    model = torch.load(path, weights_only=False)
    if any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules()):
        model = fuse(model)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    results = []
    for layout in (torch.channels_last, torch.contiguous_format):
        model = model.to("cuda", image.dtype).to(memory_format=layout)
        with torch.inference_mode():
            error = error_of(model(image), expected)
            results.append((queued_us(capture(lambda model=model: model(image)).replay), error))  # type: ignore[misc]
    return min(results)


def load_ms(bundle: Path) -> float:
    start = time.perf_counter()
    model = kernfit.Model(bundle)
    elapsed = time.perf_counter() - start
    del model
    return elapsed * 1000


def compare(stem: Path, dtype: str, log: Path, allow_untuned: bool) -> dict[str, Any]:
    image, expected = (
        torch.from_numpy(np.load(f"{stem}.{kind}.npy")).cuda() for kind in ("input", "expected")
    )
    bundle = Path(f"{stem}.{dtype}.kfb")
    built = kernfit.build(f"{stem}.onnx", bundle, dtype=dtype, log=log, allow_untuned=allow_untuned)
    loads = [load_ms(bundle) for _ in range(5)]
    model = kernfit.Model(bundle)
    outputs = model(image)
    first = outputs[0].clone()
    free = torch.cuda.mem_get_info()[0]
    ours = queued_us(lambda: model(image, out=outputs))
    grown = free - torch.cuda.mem_get_info()[0]
    if not torch.equal(first, outputs[0]) or not np.array_equal(
        model(image.cpu().numpy())[0], first.cpu().numpy()
    ):
        raise RuntimeError(f"{bundle} gives other bits from one run to the next")
    peer, peer_error = time_pytorch(Path(f"{stem}.pt"), image.half() if dtype == "f16" else image, expected)
    return {
        "model": stem.name,
        "type": dtype,
        "untuned": len(built["untuned"]),
        "kernfit us": ours,
        "PyTorch us": peer,
        "ratio": peer / ours,
        "error": f"{error_of(first, expected):.1e}",
        "PyTorch's": f"{peer_error:.1e}",
        "first load ms": loads[0],
        "load ms": statistics.median(loads),
        "activations / peak": built["activation_bytes"] / built["peak_live_bytes"],
        "activations MiB": built["activation_bytes"] / 2**20,
        "workspace MiB": built["workspace_bytes"] / 2**20,
        "bytes a run took": grown,
    }


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="+", metavar="CASE")
    parser.add_argument("--allow-untuned", action="store_true")
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name(), "PyTorch", torch.__version__, "cuDNN", torch.backends.cudnn.version())
    cases = (case.split(",") for case in arguments.cases)
    print_table(
        compare(arguments.folder / name, dtype, arguments.log, arguments.allow_untuned)
        for name, dtype in cases
    )


if __name__ == "__main__":
    main()
