#!/usr/bin/env python3
"""Times a transformer's f16 matmuls beside cuBLASLt's, and its attention beside PyTorch's fused one.

docs/performance.md gives the method. Tune the model into the log first. It needs a GPU and PyTorch.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cublaslt
import torch
from graph_timing import error_of, time_us
from plan_runner import PlanRunner
from torch.nn import attention, functional
from tuning import Layer, benchmark_parser, kernfit_of, keys_of, print_table

ERROR_LIMIT = 2e-3
SDPA_BACKENDS = (
    attention.SDPBackend.FLASH_ATTENTION,
    attention.SDPBackend.CUDNN_ATTENTION,
    attention.SDPBackend.EFFICIENT_ATTENTION,
)

Way = tuple[str, Callable[[], torch.Tensor]]
random = partial(torch.randn, device="cuda", dtype=torch.float16)


def checked_us(way: Way, expected: torch.Tensor) -> float:
    name, run = way
    error_of(run(), expected, name, ERROR_LIMIT)
    return time_us(lambda _: run())


def fused_attention(backend: attention.SDPBackend, operands: torch.Tensor, **options: object) -> torch.Tensor:
    with attention.sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(*operands, **options)


def matmul_ways(keys: dict[str, str], runner: PlanRunner) -> tuple[torch.Tensor, Way, Iterator[Way]]:
    m, n, k = (int(keys[key]) for key in "mnk")
    steps = keys["epilogue"].split("+")
    if (
        keys["b"] != "1"
        or keys["trans_b"] != "1"
        or steps not in (["bias"], ["bias", "add"], ["bias", "gelu"])
    ):
        raise SystemExit(f"cuBLASLt has no single call for {keys}")
    x, weight, bias, residual = random(m, k), random(n, k) / k**0.5, random(n), random(m, n)
    expected = x.float() @ weight.float().T + bias + (residual if "add" in steps else 0)
    buffers = runner.buffers({"input": x, "weight": weight, "bias": bias.float(), "residual": residual})
    peers = (
        (f"cuBLASLt {'nk' if transposed else 'kn'} {rank}", run)
        for transposed, stored in ((True, weight), (False, weight.T.contiguous()))
        for rank, run in enumerate(
            cublaslt.products(
                x, stored, bias, residual if "add" in steps else None, "gelu" in steps, transposed
            )
        )
    )
    return (
        functional.gelu(expected) if "gelu" in steps else expected,
        ("kernfit", lambda: runner.run(buffers)["output"]),
        peers,
    )


def attention_ways(keys: dict[str, str], runner: PlanRunner) -> tuple[torch.Tensor, Way, Iterator[Way]]:
    layout, scale = keys["layout"], float(keys["scale"])
    unpacked = layout.replace("3", "")
    order = layout if "3" in layout else "3" + layout
    stored = random(*(3 if axis == "3" else int(keys[axis]) for axis in order))
    strided = stored.permute([order.index(axis) for axis in "3bhsd"])
    q, k, v = strided.float()
    buffers = runner.buffers(
        dict(zip(("query", "key", "value"), stored, strict=True)) if layout == unpacked else {"qkv": stored}
    )

    peers = (
        (f"{backend.name.lower()} {name}", partial(fused_attention, backend, operands, scale=scale))
        for backend in SDPA_BACKENDS
        for name, operands in ((layout, strided), ("bhsd", strided.contiguous()))
    )
    ours = (
        "kernfit",
        lambda: runner.run(buffers)["output"].permute([unpacked.index(axis) for axis in "bhsd"]),
    )
    return (q @ k.transpose(2, 3) * scale).softmax(3) @ v, ours, peers


def compare(layer: Layer, winner: dict[str, Any]) -> dict[str, Any]:
    keys = keys_of(layer.workload)
    is_matmul = layer.workload.startswith("matmul")
    expected, ours, peers = (matmul_ways if is_matmul else attention_ways)(
        keys, PlanRunner(Path(winner["folder"]))
    )
    time = checked_us(ours, expected)
    peer, way = min((checked_us(each, expected), each[0]) for each in peers)
    name = ("matmul {m}x{k} by {k}x{n}, {epilogue}" if is_matmul else "attention {b}x{h}x{s}x{d}").format_map(
        keys
    )
    return {
        "layer": name,
        "count": layer.count,
        "kernfit us": time,
        "peer us": peer,
        "ratio": peer / time,
        "peer": way,
        "config": " ".join(map(str, winner["config"].values())),
    }


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("model")
    parser.add_argument("--batch", default="1")
    arguments = parser.parse_args()
    kernfit = kernfit_of(arguments)
    layers = kernfit.layers([arguments.model, "--dtype", "f16", "--batch", arguments.batch])
    with tempfile.TemporaryDirectory() as folder:
        winners = kernfit.winners(torch.cuda.get_device_name(), Path(folder))
        rows = [
            compare(layer, winners[layer.workload])
            for layer in layers
            if layer.workload.startswith(("matmul", "attention"))
        ]
    for group in ("matmul", "attention", ""):
        chosen = [row for row in rows if row["layer"].startswith(group) and row["peer"]]
        ours, peer = (
            sum(row[column] * row["count"] for row in chosen) for column in ("kernfit us", "peer us")
        )
        rows.append(
            {
                "layer": f"all {group}",
                "count": sum(row["count"] for row in chosen),
                "kernfit us": ours,
                "peer us": peer,
                "ratio": peer / ours,
                "peer": "",
                "config": "",
            }
        )
    print(torch.cuda.get_device_name(), "PyTorch", torch.__version__, "cuBLASLt", cublaslt.version())
    print_table(rows)


if __name__ == "__main__":
    main()
