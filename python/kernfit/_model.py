"""kernfit/runtime.h through ctypes."""

import ctypes
import importlib
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from kernfit._dlpack import Borrowed, borrow
from kernfit._errors import InputError, error_of
from kernfit._install import installed

Array = Any

_TYPE_NAMES = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "bool": "bool"}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_char_p),
        ("rank", ctypes.c_size_t),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("bytes", ctypes.c_size_t),
        ("open_axis", ctypes.c_int),
    )


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    # The axis whose size depends on the data, and of which `shape` gives the capacity.
    open_axis: int | None


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(installed("lib/libkernfit_runtime.so.1")))
    library.kernfit_last_error.restype = ctypes.c_char_p
    library.kernfit_free.restype = None
    library.kernfit_input.restype = library.kernfit_output.restype = ctypes.POINTER(_Tensor)
    return library


def _check(status: int) -> None:
    if status != 0:
        raise error_of(status, _library().kernfit_last_error().decode(errors="replace"))


def _addresses(arrays: list[Borrowed]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(arrays))(*(array.address for array in arrays))


def _package_of(array: Array) -> str:
    """Subclasses may come from other packages."""
    packages = {kind.__module__.partition(".")[0] for kind in type(array).__mro__}
    return next((name for name in ("torch", "cupy") if name in packages), "numpy")


def _current_stream(like: Array) -> int:
    package = importlib.import_module(_package_of(like))
    if package.__name__ == "torch" and like.is_cuda:
        return int(package.cuda.current_stream(like.device).cuda_stream)
    return int(package.cuda.get_current_stream().ptr) if package.__name__ == "cupy" else 0


def _empty(tensor: Tensor, like: Array) -> Array:
    package = importlib.import_module(_package_of(like))
    kind = tensor.dtype.rstrip("0123456789")
    dtype = _TYPE_NAMES[kind] + tensor.dtype.removeprefix(kind)
    if package.__name__ == "torch":
        return package.empty(tensor.shape, dtype=getattr(package, dtype), device=like.device)
    return package.empty(tensor.shape, dtype=dtype)


class Model:
    """A bundle on a GPU. Call it with arrays of PyTorch, CuPy or NumPy."""

    def __init__(self, bundle: str | os.PathLike[str], device: int = 0) -> None:
        self._device = device
        self._handle = ctypes.c_void_p()
        self._lock = threading.Lock()
        _check(_library().kernfit_load(os.fsencode(bundle), device, ctypes.byref(self._handle)))
        weakref.finalize(self, _library().kernfit_free, self._handle)
        self.inputs = self._describe(_library().kernfit_input)
        self.outputs = self._describe(_library().kernfit_output)

    def _describe(self, tensor_at: Callable[..., Any]) -> list[Tensor]:
        pointers = itertools.takewhile(
            bool, (tensor_at(self._handle, ctypes.c_size_t(i)) for i in itertools.count())
        )
        return [
            Tensor(
                raw.name.decode(),
                raw.dtype.decode(),
                tuple(raw.shape[: raw.rank]),
                raw.open_axis if raw.open_axis >= 0 else None,
            )
            for raw in (pointer.contents for pointer in pointers)
        ]

    def _borrow(self, tensors: list[Tensor], arrays: Sequence[Array], stream: int) -> list[Borrowed]:
        if len(arrays) != len(tensors):
            raise InputError(
                f"expected arrays for {[tensor.name for tensor in tensors]}, and got {len(arrays)}"
            )
        borrowed = [borrow(array, tensor.name, stream) for tensor, array in zip(tensors, arrays, strict=True)]
        for tensor, array in zip(tensors, borrowed, strict=True):
            if (array.dtype, array.shape) != (tensor.dtype, tensor.shape):
                wanted, found = (f"{each.dtype} {list(each.shape)}" for each in (tensor, array))
                raise InputError(f"'{tensor.name}' must be {wanted}, not {found}")
            if not array.dense:
                raise InputError(f"'{tensor.name}' must be contiguous")
            if array.gpu not in (None, self._device):
                raise InputError(f"'{tensor.name}' is on GPU {array.gpu}, and the model on {self._device}")
        return borrowed

    def _trimmed(self, index: int, array: Array) -> Array:
        axis = self.outputs[index].open_axis
        if axis is None:
            return array
        count = ctypes.c_int64()
        _check(_library().kernfit_count(self._handle, ctypes.c_size_t(index), ctypes.byref(count)))
        return array[(slice(None),) * axis + (slice(count.value),)]

    def run(
        self, *inputs: Array, out: Sequence[Array] | None = None, stream: int | None = None
    ) -> list[Array]:
        """The outputs, as arrays of the first input's kind unless `out` gives them.

        Arrays on the GPU are not copied, and the run is queued on `stream`, by default their package's
        current one. It is waited for only if an output must be trimmed.
        """
        like = inputs[0] if inputs else None
        stream = _current_stream(like) if stream is None else stream
        given = self._borrow(self.inputs, inputs, stream)
        results = [_empty(tensor, like) for tensor in self.outputs] if out is None else out
        taken = self._borrow(self.outputs, results, stream)
        places = {array.gpu for array in given + taken}
        if len(places) > 1 or not all(array.writable for array in taken):
            raise InputError("the arrays must be all on the GPU or all on the host, and the outputs writable")
        with self._lock:
            if places == {None}:
                _check(_library().kernfit_run_host(self._handle, _addresses(given), _addresses(taken)))
            else:
                _check(
                    _library().kernfit_run(
                        self._handle, _addresses(given), _addresses(taken), ctypes.c_void_p(stream)
                    )
                )
            return [self._trimmed(index, array) for index, array in enumerate(results)]

    __call__ = run
