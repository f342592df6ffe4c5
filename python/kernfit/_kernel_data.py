"""A kernel's arguments, from NumPy, CuPy or PyTorch, as the Arguments of a T1 problem, and back."""

import importlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernfit._errors import InputError

Array = Any

# What one message of the protocol holds.
_MOST_BYTES = 256 << 20

# A complex number is two reals, and any other type is only bytes.
_T1_TYPES = {
    "float16": ("half", 2),
    "bfloat16": ("bfloat16", 2),
    "float32": ("float", 4),
    "float64": ("double", 8),
    "complex64": ("float", 4),
    "complex128": ("double", 8),
    "bool": ("bool", 1),
    **{f"{sign}int{bits}": (f"{sign}int{bits}", bits // 8) for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


def package_of(array: Array) -> str:
    packages = {kind.__module__.partition(".")[0] for kind in type(array).__mro__}
    return next((name for name in ("torch", "cupy", "numpy") if name in packages), "")


def _is_array(value: object) -> bool:
    numpy = importlib.import_module("numpy")
    return bool(package_of(value)) and hasattr(value, "shape") and not isinstance(value, numpy.generic)


def _type_name(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


def _bytes_of(array: Array, place: str) -> Array:
    """A flat NumPy array of bytes, in row-major order."""
    numpy = importlib.import_module("numpy")
    if math.prod(array.shape) == 0:
        return numpy.zeros(0, "uint8")
    if package_of(array) == "torch":
        flat = array.detach().cpu().resolve_conj().resolve_neg().reshape(-1).contiguous()
        return flat.view(importlib.import_module("torch").uint8).numpy()
    if array.dtype.hasobject or not array.dtype.isnative:
        raise InputError(f"{place} has the type {array.dtype}, which a GPU cannot read")
    return (
        numpy.ascontiguousarray(array.get() if package_of(array) == "cupy" else array).ravel().view("uint8")
    )


def _like(model: Array, data: memoryview) -> Array:
    """An array of the model's package, device, type and shape."""
    numpy = importlib.import_module("numpy")
    if package_of(model) == "torch":
        torch = importlib.import_module("torch")
        if not data:
            return torch.empty_like(model)
        flat = torch.from_numpy(numpy.frombuffer(data, "uint8").copy())
        return flat.view(model.dtype).reshape(model.shape).to(model.device)
    array = numpy.frombuffer(data, model.dtype).reshape(model.shape).copy()
    return importlib.import_module("cupy").asarray(array) if package_of(model) == "cupy" else array


def _scalar(value: Any, place: str) -> dict[str, object]:  # noqa: ANN401
    if package_of(value) != "numpy":
        raise InputError(
            f"{place} is a {type(value).__name__}; give an array of NumPy, CuPy or PyTorch, or a scalar "
            "that tells its size, such as numpy.int32(1)"
        )
    if _type_name(value) not in _T1_TYPES or value.dtype.kind == "c" or not math.isfinite(value):
        raise InputError(f"{place} is {value!r}, and a scalar must be a finite real number or an integer")
    number = float(value) if value.dtype.kind == "f" else int(value)
    return {"MemoryType": "Scalar", "Type": _T1_TYPES[_type_name(value)][0], "FillValue": number}


@dataclass(frozen=True)
class _Vector:
    name: str
    bytes: int
    # A buffer cannot be empty, so an empty array's has one element.
    buffer_bytes: int


class KernelData:
    """Writes the data into `folder`, where the engine reads it."""

    def __init__(
        self, arguments: Sequence[Array], constants: Mapping[str, Array] | None, folder: Path
    ) -> None:
        if not isinstance(arguments, list | tuple):
            raise InputError("arguments must be a list, with an entry for each of the kernel's parameters")
        self._arguments = arguments
        self._folder = folder
        self._sent = 0
        self._vectors: dict[int, _Vector] = {}
        self.t1_arguments = [self._argument(index, value) for index, value in enumerate(arguments)]
        for name, array in (constants or {}).items():
            place = f"cmem_args['{name}']"
            buffer = self._buffer(array, place)[0] if _is_array(array) else _scalar(array, place)
            self.t1_arguments.append({**buffer, "Name": name, "MemoryType": "Symbol"})

    def _argument(self, index: int, value: Array) -> dict[str, object]:
        name = f"arguments[{index}]"
        if not _is_array(value):
            return {"Name": name, **_scalar(value, name)}
        buffer, self._vectors[index] = self._buffer(value, name)
        return {"Name": name, "MemoryType": "Vector", **buffer}

    def _buffer(self, array: Array, place: str) -> tuple[dict[str, object], _Vector]:
        if not (array.is_contiguous() if package_of(array) == "torch" else array.flags.c_contiguous):
            raise InputError(
                f"{place} is not contiguous in row-major order; give the layout that the kernel reads"
            )
        t1_type, size = _T1_TYPES.get(_type_name(array), ("uint8", 1))
        data = _bytes_of(array, place)
        count = max(len(data) // size, 1)
        return {"Type": t1_type, "Size": count, **self._fill(data, place)}, _Vector(
            place, len(data), count * size
        )

    def _fill(self, data: Array, place: str) -> dict[str, object]:
        if not data.any():
            return {"FillType": "Constant", "FillValue": 0}
        path = self._folder / f"data-{self._sent}"
        self._sent += len(data)
        if self._sent > _MOST_BYTES:
            raise InputError(
                f"with {place} the arrays take {self._sent >> 20} MiB, of at most {_MOST_BYTES >> 20}; "
                "arrays of zeros do not count"
            )
        data.tofile(path)
        return {"FillType": "BinaryRaw", "DataSource": str(path)}

    def answered(self, answer: Sequence[Array] | None) -> list[int]:
        """The places of the arrays that have an answer; of all, if there is none."""
        if answer is None:
            return list(self._vectors)
        if not isinstance(answer, list | tuple) or len(answer) != len(self._arguments):
            raise InputError(
                f"answer must be a list of {len(self._arguments)}, with None for what is not checked"
            )
        places = [index for index, expected in enumerate(answer) if expected is not None]
        for index in set(places) - set(self._vectors):
            raise InputError(f"answer[{index}] must be None, since a kernel cannot change a scalar")
        return places

    def t1_references(self, answer: Sequence[Array], atol: float) -> list[dict[str, object]]:
        references = []
        for index in self.answered(answer):
            place, expected, argument = f"answer[{index}]", answer[index], self._arguments[index]
            wanted = (math.prod(argument.shape), _type_name(argument))
            if not _is_array(expected) or (math.prod(expected.shape), _type_name(expected)) != wanted:
                raise InputError(f"{place} must be an array of {wanted[0]} {wanted[1]}, as its argument is")
            if wanted[1] not in _T1_TYPES:
                raise InputError(
                    f"{place} has the type {wanted[1]}, which only a verify function can compare"
                )
            fill = self._fill(_bytes_of(expected, place), place)
            references.append({"TargetName": self._vectors[index].name, "ValidationThreshold": atol, **fill})
        return references

    def names_of(self, places: Sequence[int]) -> list[str]:
        """For the engine to fetch."""
        size = sum(self._vectors[index].buffer_bytes for index in places)
        if size > _MOST_BYTES:
            raise InputError(f"the outputs take {size >> 20} MiB, and the limit is {_MOST_BYTES >> 20} MiB")
        return [self._vectors[index].name for index in places]

    def outputs(self, places: Sequence[int], payload: bytearray) -> dict[int, Array]:
        outputs, rest = {}, memoryview(payload)
        for index in places:
            vector = self._vectors[index]
            outputs[index] = _like(self._arguments[index], rest[: vector.bytes])
            rest = rest[vector.buffer_bytes :]
        return outputs

    def layout(self) -> list[list[object]]:
        """The types, sizes and scalars, which stay the same where a script draws its data afresh."""
        return [
            [each["Type"], each["Size"] if "Size" in each else each["FillValue"]]
            for each in self.t1_arguments
        ]
