"""A bundle that is called with arrays of PyTorch, CuPy or NumPy."""

import copy
import importlib
import os
import re
from collections.abc import Sequence
from typing import Any

from kernfit._dlpack import Borrowed, borrow
from kernfit._errors import InputError
from kernfit._known_calls import KnownCall, KnownCalls
from kernfit._runtime import Array, Handle, Owner, Shape, Tensor, described, runtime_library

_TYPE_NAMES = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "bool": "bool", "fp": "float"}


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


class Model:
    """A bundle on a GPU. Call it with arrays of PyTorch, CuPy or NumPy. Its copies share the GPU's memory.

    With `emulate`, its kernels run on the CPU instead, slowly, over arrays on the host. That needs a C++
    compiler.
    """

    def __init__(self, bundle: str | os.PathLike[str], device: object = 0, *, emulate: bool = False) -> None:
        library, path = runtime_library(bool(emulate)), os.fsencode(bundle)
        self._device = None if emulate else _gpu_number(device)
        if emulate:
            self._handle = Handle(library, library.kernfit_load_emulated, path)
        else:
            self._handle = Handle(library, library.kernfit_load, path, self._device)
        self._owner = Owner(self._handle)
        self.inputs = [described(raw) for raw in self._handle.tensors(library.kernfit_input)]
        self.outputs = [described(raw) for raw in self._handle.tensors(library.kernfit_output)]
        self._known_calls = KnownCalls()

    def __deepcopy__(self, _memo: object) -> "Model":
        return copy.copy(self)

    def new_context(self) -> "Model":
        """A model with the same weights and its own activations, so that both can run at the same time."""
        other = copy.copy(self)
        with self._handle as handle:
            other._handle = Handle(handle.library, handle.library.kernfit_new_context, handle.pointer)
        other._owner = Owner(other._handle)
        return other

    def _borrow_input(self, tensor: Tensor, array: Array, stream: int, converts: bool) -> Borrowed:
        borrowed = borrow(array, tensor.name, stream)
        if converts and borrowed.dtype != tensor.dtype:
            borrowed = borrow(_converted(array, tensor, borrowed.dtype), tensor.name, stream)
        _require(borrowed, tensor, tensor.least_shape, tensor.shape, self._device)
        return borrowed

    def _needs_no_conversion(self, inputs: Sequence[Array]) -> bool:
        pairs = zip(inputs, self.inputs, strict=True)
        return all(array.dtype == _package_type(tensor, array) for array, tensor in pairs)

    def _repeat(
        self,
        call: KnownCall,
        inputs: Sequence[Array],
        out: Sequence[Array] | None,
        stream: int | None,
        trim: bool,
    ) -> list[Array]:
        results = call.new_outputs(inputs[0]) if out is None else list(out)
        stream = call.ordered_stream(inputs[0], stream)
        with self._handle as handle:
            handle.set_shapes(call.shapes)
            handle.run(
                [array.data_ptr() for array in inputs], [array.data_ptr() for array in results], stream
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
        if call := self._known_calls.find(inputs, out):
            return self._repeat(call, inputs, out, stream, trim)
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
            if self._known_calls.takes(inputs, out) and self._needs_no_conversion(inputs):
                self._known_calls.add(inputs, out, results)
            return handle.trimmed(self.outputs, results) if trim else list(results)

    __call__ = run
