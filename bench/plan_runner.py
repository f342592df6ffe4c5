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
    "i8": torch.int8,
    "fp8": torch.float8_e4m3fn,
}
_MAX_DYNAMIC_SHARED_ATTRIBUTE = 8
# From cuda.h: CUtensorMapDataType by an element's bytes, CUtensorMapSwizzle by its bytes, and three options.
_MAP_TYPES = {1: 0, 2: 1, 4: 2, 8: 4}
_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_NO_INTERLEAVE, _PROMOTE_128, _FILL_ZEROS = 0, 2, 0
_MAP_BYTES = 128


def pack(source: torch.Tensor, packing: dict[str, Any]) -> torch.Tensor:
    if source.dtype == torch.float8_e4m3fn:
        return pack(source.view(torch.int8), packing)
    view, dims = packing["view"], packing["dims"]
    if "mix" in packing:
        axis = packing["mixed_axis"]
        mix = torch.tensor(packing["mix"], dtype=torch.float64, device=source.device).view(-1, view[axis])
        lines = source.double().reshape(view).movedim(axis, -1)
        source = (lines @ mix.T).movedim(-1, axis).to(source.dtype)
        view = list(source.shape)
    places = [torch.zeros([1] * len(dims), dtype=torch.int64, device=source.device) for _ in view]
    for position, dim in enumerate(dims):
        shape = [dim["extent"] if i == position else 1 for i in range(len(dims))]
        steps = torch.arange(dim["extent"], device=source.device).view(shape) * dim["step"]
        places[dim["axis"]] = places[dim["axis"]] + steps
    index = sum(place * math.prod(view[axis + 1 :]) for axis, place in enumerate(places))
    inside = math.prod(place < size for place, size in zip(places, view, strict=True))
    return (source.flatten()[index * inside] * inside).to(source.dtype).contiguous()


def scales_of(bias: torch.Tensor, scale: float) -> torch.Tensor:
    """The buffer "scales", with one scale for all sums, and none for the output or a residual."""
    return torch.cat([bias.new_tensor([1, 0, 1, 0]), bias, torch.full_like(bias, scale)])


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

    def names_of(self, role: str) -> list[str]:
        return [buffer["name"] for buffer in self._plan["buffers"] if buffer["role"] == role]

    def random_inputs(self) -> dict[str, torch.Tensor]:
        return {
            buffer["name"]: (torch.randn(buffer["shape"], device="cuda") / 4).to(DTYPES[buffer["dtype"]])
            for buffer in self._plan["buffers"]
            if buffer["role"] == "input"
        }

    def buffers(self, inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """The inputs, and every other buffer of the plan, ready to run."""
        buffers = dict(inputs)
        for buffer in self._plan["buffers"]:
            if buffer["role"] == "packed":
                buffers[buffer["name"]] = pack(inputs[buffer["packing"]["source"]], buffer["packing"])
            elif buffer["role"] != "input":
                value = 0 if buffer["role"] == "zeroed" else -1 if buffer["dtype"][0] == "i" else math.nan
                dtype = DTYPES[buffer["dtype"]]
                buffers[buffer["name"]] = torch.full(buffer["shape"], value, dtype=dtype, device="cuda")
        return buffers

    def _encode(self, tensor_map: dict[str, Any], address: int) -> ctypes.Array[ctypes.c_char]:
        def numbers(key: str, kind: Any) -> object:  # noqa: ANN401
            return (kind * 5)(*tensor_map[key])

        room = ctypes.create_string_buffer(2 * _MAP_BYTES)
        encoded = (ctypes.c_char * _MAP_BYTES).from_buffer(room, -ctypes.addressof(room) % _MAP_BYTES)
        is_im2col = bool(tensor_map["lower_corner"])
        box = (
            [numbers("lower_corner", ctypes.c_int), numbers("upper_corner", ctypes.c_int), *tensor_map["box"]]
            if is_im2col
            else [numbers("box", ctypes.c_uint32)]
        )
        self._call(
            "cuTensorMapEncodeIm2col" if is_im2col else "cuTensorMapEncodeTiled",
            encoded,
            _MAP_TYPES[tensor_map["element_bytes"]],
            len(tensor_map["sizes"]),
            ctypes.c_void_p(address),
            numbers("sizes", ctypes.c_uint64),
            numbers("strides", ctypes.c_uint64),
            *box,
            numbers("steps", ctypes.c_uint32),
            _NO_INTERLEAVE,
            _SWIZZLES[tensor_map["swizzle"]],
            _PROMOTE_128,
            _FILL_ZEROS,
        )
        return encoded

    def _argument(
        self, entry: dict[str, Any], buffers: dict[str, torch.Tensor]
    ) -> ctypes.c_void_p | ctypes.c_int | ctypes.c_float | ctypes.Array[ctypes.c_char]:
        if "buffer" in entry:
            return ctypes.c_void_p(buffers[entry["buffer"]].data_ptr())
        if "map" in entry:
            tensor_map = next(each for each in self._plan["maps"] if each["name"] == entry["map"])
            return self._encode(tensor_map, buffers[tensor_map["buffer"]].data_ptr())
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
