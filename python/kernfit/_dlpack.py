"""Borrows an array's memory through DLPack, whose structures are those of dlpack.h 1.0."""

import ctypes
from dataclasses import dataclass
from typing import Any

from kernfit._errors import InputError

_CUDA_DEVICES = (2, 13)  # Device memory and managed memory.
_HOST_DEVICES = (1, 3)  # Plain and pinned.
_TYPE_CODES = {0: "i", 1: "u", 2: "f", 4: "bf"}
_BOOL_CODE = 6
_LEGACY_STREAM = 1
# A versioned tensor has its version, context, deleter and flags first.
_VERSIONED_OFFSET = 32
_READ_ONLY_FLAG = 1


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class Borrowed:
    address: int
    dtype: str
    shape: tuple[int, ...]
    dense: bool
    writable: bool
    # None for host memory.
    gpu: int | None
    # It keeps the memory alive, and gives it back when it is dropped.
    capsule: object


def _is_dense(shape: list[int], strides: list[int]) -> bool:
    expected = 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size > 1 and stride != expected:
            return 0 in shape
        expected *= size
    return True


def order_before(array: Any, stream: int) -> None:  # noqa: ANN401
    """Makes `stream` wait for the work that is filling an array on the GPU."""
    array.__dlpack__(stream=stream or _LEGACY_STREAM)


def borrow(array: Any, name: str, stream: int) -> Borrowed:  # noqa: ANN401
    """Work on `stream` comes after the work that is filling the array."""
    if not hasattr(array, "__dlpack__"):
        raise InputError(f"'{name}' must be an array of PyTorch, CuPy or NumPy, not a {type(array).__name__}")
    kind, number = array.__dlpack_device__()
    if kind not in _CUDA_DEVICES + _HOST_DEVICES:
        raise InputError(f"'{name}' is neither in host memory nor on a CUDA device")
    ordering = {"stream": stream or _LEGACY_STREAM} if kind in _CUDA_DEVICES else {}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **ordering)
    except TypeError:
        capsule = array.__dlpack__(**ordering)
    label = _capsule_name(capsule)
    start = _capsule_pointer(capsule, label)
    versioned = label == b"dltensor_versioned"
    tensor = _Tensor.from_address(start + (_VERSIONED_OFFSET if versioned else 0))
    flags = ctypes.c_uint64.from_address(start + _VERSIONED_OFFSET - 8).value if versioned else 0
    shape = tensor.shape[: tensor.rank]
    return Borrowed(
        address=tensor.data + tensor.byte_offset,
        dtype="bool" if tensor.code == _BOOL_CODE else f"{_TYPE_CODES.get(tensor.code, '?')}{tensor.bits}",
        shape=tuple(shape),
        dense=not tensor.strides or _is_dense(shape, tensor.strides[: tensor.rank]),
        writable=not flags & _READ_ONLY_FLAG,
        gpu=number if kind in _CUDA_DEVICES else None,
        capsule=capsule,
    )
