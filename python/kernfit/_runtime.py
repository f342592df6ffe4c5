"""kernfit/runtime.h through ctypes."""

import ctypes
import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from kernfit._errors import InputError, error_of
from kernfit._install import installed

Array = Any
Shape = tuple[int, ...]


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_char_p),
        ("rank", ctypes.c_size_t),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("bytes", ctypes.c_size_t),
        ("open_axis", ctypes.c_int),
        ("least_shape", ctypes.POINTER(ctypes.c_int64)),
        ("most_shape", ctypes.POINTER(ctypes.c_int64)),
    )


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    # The most that each axis can be.
    shape: Shape
    # The axis whose size depends on the data, and of which `shape` gives the capacity.
    open_axis: int | None
    # It differs from `shape` in a bundle with ranges or several shapes.
    least_shape: Shape = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "least_shape", self.least_shape or self.shape)


@cache
def runtime_library(emulated: bool = False) -> ctypes.CDLL:
    name = "libkernfit_emulator.so" if emulated else "libkernfit_runtime.so.1"
    library = ctypes.CDLL(str(installed("lib/" + name)))
    library.kernfit_last_error.restype = ctypes.c_char_p
    library.kernfit_free.restype = None
    library.kernfit_input.restype = library.kernfit_output.restype = ctypes.POINTER(_Tensor)
    return library


def _check(library: ctypes.CDLL, status: int) -> None:
    if status != 0:
        raise error_of(status, library.kernfit_last_error().decode(errors="replace"))


def _addresses(addresses: list[int]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(addresses))(*addresses)


class Handle:
    """An execution context. A thread uses it inside `with`, one at a time."""

    def __init__(self, library: ctypes.CDLL, make: Callable[..., int], *arguments: object) -> None:
        self.library = library
        self.pointer = ctypes.c_void_p()
        self._lock = threading.Lock()
        _check(library, make(*arguments, ctypes.byref(self.pointer)))
        self._shapes = [tuple(raw.shape[: raw.rank]) for raw in self.tensors(library.kernfit_input)]
        self._outputs = self.tensors(library.kernfit_output)
        # Filling these is faster than making them for each run.
        self._given, self._taken = (_addresses([0] * len(each)) for each in (self._shapes, self._outputs))

    def __enter__(self) -> "Handle":
        self._lock.acquire()
        if self.pointer:
            return self
        self._lock.release()
        if threading.current_thread() is threading.main_thread():
            raise InputError("the model has been freed, since Python is exiting")
        # A daemon thread ends quietly. A traceback could abort an interpreter that is shutting down.
        raise SystemExit

    def __exit__(self, *_error: object) -> None:
        self._lock.release()

    def tensors(self, tensor_at: Callable[..., Any]) -> list[_Tensor]:
        pointers = (tensor_at(self.pointer, ctypes.c_size_t(i)) for i in itertools.count())
        return [pointer.contents for pointer in itertools.takewhile(bool, pointers)]

    def set_shapes(self, shapes: list[Shape]) -> None:
        """Each must have its input's rank."""
        if shapes != self._shapes:
            sizes = [(ctypes.c_int64 * len(shape))(*shape) for shape in shapes]
            table = _addresses([ctypes.addressof(each) for each in sizes])
            # A call that is interrupted must not leave the old shapes on record.
            self._shapes = []
            _check(self.library, self.library.kernfit_set_shapes(self.pointer, table))
            self._shapes = shapes

    def output_shapes(self) -> list[Shape]:
        return [tuple(raw.shape[: raw.rank]) for raw in self._outputs]

    def run(self, inputs: list[int], outputs: list[int], stream: int | None) -> None:
        """Without a stream, the addresses are the host's."""
        self._given[:], self._taken[:] = [*inputs], [*outputs]
        buffers = self.pointer, self._given, self._taken
        if stream is None:
            _check(self.library, self.library.kernfit_run_host(*buffers))
        else:
            _check(self.library, self.library.kernfit_run(*buffers, ctypes.c_void_p(stream)))

    def trimmed(self, tensors: list[Tensor], arrays: Sequence[Array]) -> list[Array]:
        _check(self.library, self.library.kernfit_check_sizes(self.pointer))
        results = list(arrays)
        for index, tensor in enumerate(tensors):
            if tensor.open_axis is not None:
                count = ctypes.c_int64()
                status = self.library.kernfit_count(self.pointer, ctypes.c_size_t(index), ctypes.byref(count))
                _check(self.library, status)
                results[index] = arrays[index][(slice(None),) * tensor.open_axis + (slice(count.value),)]
        return results

    def free(self) -> None:
        """Waits for the run that is under way."""
        with self._lock:
            self.library.kernfit_free(self.pointer)
            self.pointer = ctypes.c_void_p()


class Owner:
    """Copies of a Model share one. The model is freed with it, or when Python exits."""

    def __init__(self, handle: Handle) -> None:
        weakref.finalize(self, handle.free)


def described(raw: _Tensor) -> Tensor:
    return Tensor(
        raw.name.decode(),
        raw.dtype.decode(),
        tuple(raw.most_shape[: raw.rank]),
        raw.open_axis if raw.open_axis >= 0 else None,
        tuple(raw.least_shape[: raw.rank]),
    )
