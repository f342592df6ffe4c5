"""Runs a winner's plan on PyTorch tensors, so that it can be timed in the same process as its peer."""

import ctypes
import json
import math
from pathlib import Path
from typing import Any

import torch

DTYPES = {
    "f32": torch.float32,
    "tf32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i32": torch.int32,
}
_MAX_DYNAMIC_SHARED_ATTRIBUTE = 8


def pack(source: torch.Tensor, packing: dict[str, Any]) -> torch.Tensor:
    view, dims = packing["view"], packing["dims"]
    places = [torch.zeros([1] * len(dims), dtype=torch.int64, device=source.device) for _ in view]
    for position, dim in enumerate(dims):
        shape = [dim["extent"] if i == position else 1 for i in range(len(dims))]
        steps = torch.arange(dim["extent"], device=source.device).view(shape) * dim["step"]
        places[dim["axis"]] = places[dim["axis"]] + steps
    index = sum(place * math.prod(view[axis + 1 :]) for axis, place in enumerate(places))
    inside = math.prod(place < size for place, size in zip(places, view, strict=True))
    return (source.flatten()[index * inside] * inside).to(source.dtype).contiguous()


class PlanRunner:
    """A folder that `kernfit log best --extract` wrote."""

    def __init__(self, folder: Path) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._plan = json.loads((folder / "plan.json").read_text())
        torch.cuda.synchronize()  # It makes PyTorch's context current.
        module = ctypes.c_void_p()
        self._call("cuModuleLoadData", ctypes.byref(module), (folder / "kernel.cubin").read_bytes())
        self._kernels = []
        for launch in self._plan["launches"]:
            kernel = ctypes.c_void_p()
            self._call("cuModuleGetFunction", ctypes.byref(kernel), module, launch["kernel"].encode())
            self._call("cuFuncSetAttribute", kernel, _MAX_DYNAMIC_SHARED_ATTRIBUTE, launch["dynamic_shared"])
            self._kernels.append(kernel)

    def _call(self, name: str, *arguments: object) -> None:
        status = getattr(self._driver, name)(*arguments)
        if status != 0:
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    def buffers(self, inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """The inputs, and every other buffer of the plan, ready to run."""
        buffers = dict(inputs)
        for buffer in self._plan["buffers"]:
            if buffer["role"] == "packed":
                buffers[buffer["name"]] = pack(inputs[buffer["packing"]["source"]], buffer["packing"])
            elif buffer["role"] != "input":
                value = 0 if buffer["role"] == "zeroed" else -1 if buffer["dtype"] == "i32" else math.nan
                dtype = DTYPES[buffer["dtype"]]
                buffers[buffer["name"]] = torch.full(buffer["shape"], value, dtype=dtype, device="cuda")
        return buffers

    def _argument(
        self, entry: dict[str, Any], buffers: dict[str, torch.Tensor]
    ) -> ctypes.c_void_p | ctypes.c_int | ctypes.c_float:
        if "buffer" in entry:
            return ctypes.c_void_p(buffers[entry["buffer"]].data_ptr())
        scalar = next(each for each in self._plan["scalars"] if each["name"] == entry["scalar"])
        return (
            ctypes.c_int(int(scalar["value"]))
            if scalar["dtype"] == "i32"
            else ctypes.c_float(scalar["value"])
        )

    def run(self, buffers: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        for kernel, launch in zip(self._kernels, self._plan["launches"], strict=True):
            values = [self._argument(entry, buffers) for entry in launch["arguments"]]
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            sizes = [*launch["grid"], *launch["block"], launch["dynamic_shared"]]
            self._call("cuLaunchKernel", kernel, *sizes, stream, pointers, None)
        return buffers
