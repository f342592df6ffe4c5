"""kernfit/runtime.h through ctypes."""

import copy
import ctypes
import importlib
import itertools
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from kernfit._dlpack import Borrowed, borrow
from kernfit._errors import InputError, error_of
from kernfit._install import installed

Array = Any

_TYPE_NAMES = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "bool": "bool", "fp": "float"}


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


def _is_real(dtype: str) -> bool:
    return dtype.startswith(("f", "bf"))


def _package_type(tensor: Tensor, like: Array) -> Any:  # noqa: ANN401
    kind = tensor.dtype.rstrip("0123456789")
    name = _TYPE_NAMES[kind] + tensor.dtype.removeprefix(kind)
    return getattr(importlib.import_module("torch"), name) if _package_of(like) == "torch" else name


def _empty(tensor: Tensor, like: Array) -> Array:
    package = importlib.import_module(_package_of(like))
    placement = {"device": like.device} if package.__name__ == "torch" else {}
    return package.empty(tensor.shape, dtype=_package_type(tensor, like), **placement)


def _converted(array: Array, tensor: Tensor, found: str) -> Array:
    """Reals are rounded to the model's type, and integers must keep their values. Others stay as they are."""
    can_convert = hasattr(array, "astype") or _package_of(array) == "torch"
    if not can_convert or _is_real(found) != _is_real(tensor.dtype):
        return array
    wanted = _package_type(tensor, array)
    converted = array.to(wanted) if _package_of(array) == "torch" else array.astype(wanted)
    is_exact = _is_real(found) or (tensor.dtype == "i64" and found != "u64")
    if not is_exact and not bool((converted == array).all()):
        raise InputError(f"'{tensor.name}' must be {tensor.dtype}, which cannot hold its values")
    return converted


def _gpu_number(device: Any) -> int:  # noqa: ANN401
    """From a number, "cuda", "cuda:1", or a device of PyTorch or CuPy."""
    name = re.fullmatch(r"(?:cuda:?)?([0-9]{0,9})", str(getattr(device, "id", device)).strip().lower())
    if name is None or not name[0]:
        raise InputError(f"the device must be a GPU's number, or a name such as 'cuda:0', not {device!r}")
    return int(name[1] or 0)


class _Handle:
    """A loaded model, which one thread at a time may use."""

    def __init__(self, bundle: str | os.PathLike[str], device: int) -> None:
        self._pointer = ctypes.c_void_p()
        self._lock = threading.Lock()
        _check(_library().kernfit_load(os.fsencode(bundle), device, ctypes.byref(self._pointer)))

    @contextmanager
    def held(self) -> Iterator[ctypes.c_void_p]:
        with self._lock:
            if self._pointer:
                yield self._pointer
            elif threading.current_thread() is threading.main_thread():
                raise InputError("the model has been freed, since Python is exiting")
            else:
                # A daemon thread ends quietly. A traceback could abort an interpreter that is shutting down.
                raise SystemExit

    def free(self) -> None:
        """Waits for the run that is under way."""
        with self._lock:
            _library().kernfit_free(self._pointer)
            self._pointer = ctypes.c_void_p()


class _Owner:
    """Copies of a Model share one. The model is freed with it, or when Python exits."""

    def __init__(self, handle: _Handle) -> None:
        weakref.finalize(self, handle.free)


class Model:
    """A bundle on a GPU. Call it with arrays of PyTorch, CuPy or NumPy. Its copies share the GPU's memory."""

    def __init__(self, bundle: str | os.PathLike[str], device: object = 0) -> None:
        self._device = _gpu_number(device)
        self._handle = _Handle(bundle, self._device)
        self._owner = _Owner(self._handle)
        self.inputs = self._describe(_library().kernfit_input)
        self.outputs = self._describe(_library().kernfit_output)

    def __deepcopy__(self, _memo: object) -> "Model":
        return copy.copy(self)

    def _describe(self, tensor_at: Callable[..., Any]) -> list[Tensor]:
        with self._handle.held() as model:
            pointers = itertools.takewhile(
                bool, (tensor_at(model, ctypes.c_size_t(i)) for i in itertools.count())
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

    def _borrow(
        self, tensors: list[Tensor], arrays: Sequence[Array], stream: int, converts: bool = False
    ) -> list[Borrowed]:
        if len(arrays) != len(tensors):
            raise InputError(
                f"expected arrays for {[tensor.name for tensor in tensors]}, and got {len(arrays)}"
            )
        borrowed = [borrow(array, tensor.name, stream) for tensor, array in zip(tensors, arrays, strict=True)]
        for index, tensor in enumerate(tensors):
            if converts and (dtype := borrowed[index].dtype) != tensor.dtype:
                borrowed[index] = borrow(_converted(arrays[index], tensor, dtype), tensor.name, stream)
            array = borrowed[index]
            if (array.dtype, array.shape) != (tensor.dtype, tensor.shape):
                wanted, found = (f"{each.dtype} {list(each.shape)}" for each in (tensor, array))
                raise InputError(f"'{tensor.name}' must be {wanted}, not {found}")
            if not array.dense:
                raise InputError(f"'{tensor.name}' must be contiguous")
            if array.gpu not in (None, self._device):
                raise InputError(f"'{tensor.name}' is on GPU {array.gpu}, and the model on {self._device}")
        return borrowed

    def _trimmed(self, model: ctypes.c_void_p, index: int, array: Array) -> Array:
        axis = self.outputs[index].open_axis
        if axis is None:
            return array
        count = ctypes.c_int64()
        _check(_library().kernfit_count(model, ctypes.c_size_t(index), ctypes.byref(count)))
        return array[(slice(None),) * axis + (slice(count.value),)]

    def run(
        self, *inputs: Array, out: Sequence[Array] | None = None, stream: int | None = None, trim: bool = True
    ) -> list[Array]:
        """The outputs, as arrays of the first input's kind unless `out` gives them.

        Arrays on the GPU are not copied, and the run is queued on `stream`, by default their package's
        current one. On that stream, inputs of another real or integer type are converted. The run is waited
        for only where a size depends on the data, which a CUDA graph's capture does not allow. Without
        `trim`, such sizes are not checked, and an output keeps its whole capacity.
        """
        like = inputs[0] if inputs else None
        converts = stream is None
        stream = _current_stream(like) if stream is None else stream
        given = self._borrow(self.inputs, inputs, stream, converts)
        results = [_empty(tensor, like) for tensor in self.outputs] if out is None else out
        taken = self._borrow(self.outputs, results, stream)
        places = {array.gpu for array in given + taken}
        if len(places) > 1 or not all(array.writable for array in taken):
            raise InputError("the arrays must be all on the GPU or all on the host, and the outputs writable")
        with self._handle.held() as model:
            if places == {None}:
                _check(_library().kernfit_run_host(model, _addresses(given), _addresses(taken)))
            else:
                _check(
                    _library().kernfit_run(
                        model, _addresses(given), _addresses(taken), ctypes.c_void_p(stream)
                    )
                )
            if trim:
                _check(_library().kernfit_check_sizes(model))
            return [
                self._trimmed(model, index, array) if trim else array for index, array in enumerate(results)
            ]

    __call__ = run
