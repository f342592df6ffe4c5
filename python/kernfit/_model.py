"""kernfit/runtime.h through ctypes."""

import copy
import ctypes
import importlib
import itertools
import os
import re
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
Shape = tuple[int, ...]

_TYPE_NAMES = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "bool": "bool", "fp": "float"}
_MOST_KNOWN_CALLS = 4096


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
def _library(emulated: bool = False) -> ctypes.CDLL:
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


def _empty(tensor: Tensor, shape: Shape, like: Array) -> Array:
    package = importlib.import_module(_package_of(like))
    placement = {"device": like.device} if package.__name__ == "torch" else {}
    return package.empty(shape, dtype=_package_type(tensor, like), **placement)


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


def _fits(array: Borrowed, dtype: str, least: Shape, most: Shape) -> bool:
    if array.dtype != dtype or len(array.shape) != len(most):
        return False
    return array.shape == most or all(a <= b <= c for a, b, c in zip(least, array.shape, most, strict=True))


def _require(array: Borrowed, tensor: Tensor, least: Shape, most: Shape, gpu: int | None) -> None:
    if not _fits(array, tensor.dtype, least, most):
        sizes = ", ".join(str(b) if a == b else f"{a}..{b}" for a, b in zip(least, most, strict=True))
        raise InputError(
            f"'{tensor.name}' must be {tensor.dtype} [{sizes}], not {array.dtype} {list(array.shape)}"
        )
    if not array.dense:
        raise InputError(f"'{tensor.name}' must be contiguous")
    if array.gpu not in (None, gpu):
        place = "is emulated on the CPU" if gpu is None else f"on {gpu}"
        raise InputError(f"'{tensor.name}' is on GPU {array.gpu}, and the model {place}")


def _require_count(tensors: list[Tensor], arrays: Sequence[Array]) -> None:
    if len(arrays) != len(tensors):
        raise InputError(f"expected arrays for {[tensor.name for tensor in tensors]}, and got {len(arrays)}")


def _torch_key(tensors: Sequence[Array]) -> tuple[object, ...]:
    """All that the checks of PyTorch's tensors depend on."""
    return tuple(
        [(x.shape, x.dtype, x.device, x.is_contiguous(), x.is_neg(), x.requires_grad) for x in tensors]
    )


@dataclass(frozen=True)
class _KnownCall:
    """A call with PyTorch's tensors that has passed the checks. Later ones like it skip those, and DLPack."""

    shapes: list[Shape]
    # The shape and type of each output.
    outputs: list[tuple[Shape, object]]
    # Gives the current stream. None for tensors on the host.
    stream: Callable[[], int] | None


def _stream_getter(like: Array) -> Callable[[], int] | None:
    if not like.is_cuda:
        return None
    torch, index = importlib.import_module("torch"), like.device.index
    # The public function makes a Stream object, which takes several microseconds.
    if raw := getattr(torch._C, "_cuda_getCurrentRawStream", None):
        return lambda: raw(index)
    return lambda: torch.cuda.current_stream(index).cuda_stream


class _Handle:
    """An execution context. A thread uses it inside `with`, one at a time."""

    def __init__(self, library: ctypes.CDLL, make: Callable[..., int], *arguments: object) -> None:
        self.library = library
        self.pointer = ctypes.c_void_p()
        self._lock = threading.Lock()
        _check(library, make(*arguments, ctypes.byref(self.pointer)))
        self._shapes = [tuple(raw.shape[: raw.rank]) for raw in self.tensors(library.kernfit_input)]
        self._outputs = self.tensors(library.kernfit_output)

    def __enter__(self) -> "_Handle":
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
        buffers = self.pointer, _addresses(inputs), _addresses(outputs)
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


class _Owner:
    """Copies of a Model share one. The model is freed with it, or when Python exits."""

    def __init__(self, handle: _Handle) -> None:
        weakref.finalize(self, handle.free)


def _described(raw: _Tensor) -> Tensor:
    return Tensor(
        raw.name.decode(),
        raw.dtype.decode(),
        tuple(raw.most_shape[: raw.rank]),
        raw.open_axis if raw.open_axis >= 0 else None,
        tuple(raw.least_shape[: raw.rank]),
    )


class Model:
    """A bundle on a GPU. Call it with arrays of PyTorch, CuPy or NumPy. Its copies share the GPU's memory.

    With `emulate`, its kernels run on the CPU instead, slowly, over arrays on the host. That needs a C++
    compiler.
    """

    def __init__(self, bundle: str | os.PathLike[str], device: object = 0, *, emulate: bool = False) -> None:
        library, path = _library(bool(emulate)), os.fsencode(bundle)
        self._device = None if emulate else _gpu_number(device)
        if emulate:
            self._handle = _Handle(library, library.kernfit_load_emulated, path)
        else:
            self._handle = _Handle(library, library.kernfit_load, path, self._device)
        self._owner = _Owner(self._handle)
        self.inputs = [_described(raw) for raw in self._handle.tensors(library.kernfit_input)]
        self.outputs = [_described(raw) for raw in self._handle.tensors(library.kernfit_output)]
        self._known_calls: dict[tuple[object, ...], _KnownCall] = {}
        # torch.Tensor, once a call is known.
        self._known_type: type | None = None

    def __deepcopy__(self, _memo: object) -> "Model":
        return copy.copy(self)

    def new_context(self) -> "Model":
        """A model with the same weights and its own activations, so that both can run at the same time."""
        other = copy.copy(self)
        with self._handle as handle:
            other._handle = _Handle(handle.library, handle.library.kernfit_new_context, handle.pointer)
        other._owner = _Owner(other._handle)
        return other

    def _borrow_input(self, tensor: Tensor, array: Array, stream: int, converts: bool) -> Borrowed:
        borrowed = borrow(array, tensor.name, stream)
        if converts and borrowed.dtype != tensor.dtype:
            borrowed = borrow(_converted(array, tensor, borrowed.dtype), tensor.name, stream)
        _require(borrowed, tensor, tensor.least_shape, tensor.shape, self._device)
        return borrowed

    def _remember(self, inputs: Sequence[Array], given: list[Borrowed], results: Sequence[Array]) -> None:
        if not inputs or _package_of(inputs[0]) != "torch":
            return
        kind = importlib.import_module("torch").Tensor
        for array, tensor in zip(inputs, self.inputs, strict=True):
            if type(array) is not kind or array.dtype != _package_type(tensor, array):
                return
        if len(self._known_calls) >= _MOST_KNOWN_CALLS:
            self._known_calls.clear()
        self._known_calls[_torch_key(inputs)] = _KnownCall(
            [array.shape for array in given],
            [(tuple(array.shape), array.dtype) for array in results],
            _stream_getter(inputs[0]),
        )
        self._known_type = kind

    def _repeat(self, call: _KnownCall, inputs: Sequence[Array], trim: bool) -> list[Array]:
        results = [inputs[0].new_empty(shape, dtype=dtype) for shape, dtype in call.outputs]
        with self._handle as handle:
            handle.set_shapes(call.shapes)
            handle.run(
                [array.data_ptr() for array in inputs],
                [array.data_ptr() for array in results],
                call.stream() if call.stream else None,
            )
            return handle.trimmed(self.outputs, results) if trim else results

    def run(
        self, *inputs: Array, out: Sequence[Array] | None = None, stream: int | None = None, trim: bool = True
    ) -> list[Array]:
        """The outputs, as arrays of the first input's kind unless `out` gives them.

        Arrays on the GPU are not copied, and the run is queued on `stream`, by default their package's
        current one. On that stream, inputs of another real or integer type are converted. The run is waited
        for only where a size depends on the data, which a CUDA graph's capture does not allow. Without
        `trim`, such sizes are not checked, and an output keeps its whole capacity. In a bundle with ranges
        or several shapes, the inputs' shapes decide the outputs'.
        """
        is_plain = out is None and stream is None
        may_be_known = is_plain and set(map(type, inputs)) == {self._known_type}
        if may_be_known and (call := self._known_calls.get(_torch_key(inputs))):
            return self._repeat(call, inputs, trim)
        like = inputs[0] if inputs else None
        converts = stream is None
        stream = _current_stream(like) if stream is None else stream
        _require_count(self.inputs, inputs)
        given = [
            self._borrow_input(*pair, stream, converts) for pair in zip(self.inputs, inputs, strict=True)
        ]
        with self._handle as handle:
            handle.set_shapes([array.shape for array in given])
            wanted = list(zip(self.outputs, handle.output_shapes(), strict=True))
            results = [_empty(tensor, shape, like) for tensor, shape in wanted] if out is None else out
            _require_count(self.outputs, results)
            taken = []
            for (tensor, shape), array in zip(wanted, results, strict=True):
                taken.append(borrow(array, tensor.name, stream))
                _require(taken[-1], tensor, shape, shape, self._device)
            places = {array.gpu for array in given + taken}
            if len(places) > 1 or not all(array.writable for array in taken):
                raise InputError(
                    "the arrays must be all on the GPU or all on the host, and the outputs writable"
                )
            handle.run(
                [array.address for array in given],
                [array.address for array in taken],
                None if places == {None} else stream,
            )
            if is_plain:
                self._remember(inputs, given, results)
            return handle.trimmed(self.outputs, results) if trim else list(results)

    __call__ = run
