"""Calls with PyTorch's tensors that have passed a model's checks.

Later ones like them skip those checks and DLPack, which hold the GIL for longer than a small model runs.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from kernfit._dlpack import order_before
from kernfit._runtime import Array, Shape

_MOST_CALLS = 4096


@dataclass(frozen=True)
class KnownCall:
    shapes: list[Shape]
    # The shape and type of each output.
    outputs: list[tuple[Shape, object]]
    # None for tensors on the host.
    current_stream: Callable[[], int] | None

    def new_outputs(self, like: Array) -> list[Array]:
        return [like.new_empty(shape, dtype=dtype) for shape, dtype in self.outputs]

    def ordered_stream(self, like: Array, stream: int | None) -> int | None:
        """The stream to run on. It waits for the work that PyTorch has queued."""
        if self.current_stream is None:
            return None
        current = self.current_stream()
        if stream is None or stream == current:
            return current
        order_before(like, stream)
        return stream


def _stream_getter(like: Array) -> Callable[[], int] | None:
    if not like.is_cuda:
        return None
    torch, index = sys.modules["torch"], like.device.index
    # The public function makes a Stream object, which takes several microseconds.
    if raw := getattr(torch._C, "_cuda_getCurrentRawStream", None):
        return partial(raw, index)
    return lambda: torch.cuda.current_stream(index).cuda_stream


def _key_of(inputs: Sequence[Array], out: Sequence[Array] | None) -> tuple[object, ...] | None:
    """All that the checks depend on. None unless all are PyTorch's plain tensors."""
    plain = getattr(sys.modules.get("torch"), "Tensor", None)
    tensors = inputs if out is None else (*inputs, *out)
    if not inputs or set(map(type, tensors)) != {plain}:
        return None
    described = [
        (x.shape, x.dtype, x.device, x.is_contiguous(), x.is_neg(), x.requires_grad) for x in tensors
    ]
    return (len(inputs), out is None, *described)


class KnownCalls:
    def __init__(self) -> None:
        self._calls: dict[tuple[object, ...] | None, KnownCall] = {}

    @staticmethod
    def takes(inputs: Sequence[Array], out: Sequence[Array] | None) -> bool:
        return _key_of(inputs, out) is not None

    def find(self, inputs: Sequence[Array], out: Sequence[Array] | None) -> KnownCall | None:
        return self._calls.get(_key_of(inputs, out))

    def add(self, inputs: Sequence[Array], out: Sequence[Array] | None, results: Sequence[Array]) -> None:
        """For a call that it takes."""
        if len(self._calls) >= _MOST_CALLS:
            self._calls.clear()
        self._calls[_key_of(inputs, out)] = KnownCall(
            [tuple(array.shape) for array in inputs],
            [(tuple(array.shape), array.dtype) for array in results],
            _stream_getter(inputs[0]),
        )
