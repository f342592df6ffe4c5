"""Tells whether any of many tensors has another storage, view or copy-on-write mark than before.

Asking PyTorch takes two calls a tensor, which for a small model is longer than its run. So the bytes of
PyTorch's own records, TensorImpl and StorageImpl, are compared instead. They are never interpreted, and a
trial on scratch tensors shows first that this release keeps all that matters within them.
"""

import ctypes
import operator
from collections.abc import Callable, Sequence
from functools import cache

import torch

# Both records start with a virtual table and reference counts, which change all the time.
_SKIPPED_BYTES = 16
_TENSOR_BYTES = 156
_STORAGE_BYTES = 32
# The sizes and strides of more axes lie outside the record.
_MOST_AXES = 5

_address_of = operator.attrgetter("_cdata")


def _record(address: int, size: int) -> ctypes.Array[ctypes.c_char]:
    return (ctypes.c_char * size).from_address(address + _SKIPPED_BYTES)


class Snapshot:
    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self._addresses = list(map(_address_of, tensors))
        # These keep the storages' records alive, and leave the tensors free to go.
        self._aliases = [tensor.detach() for tensor in tensors]
        self._records = [_record(address, _TENSOR_BYTES) for address in self._addresses]
        self._records += [_record(tensor.untyped_storage()._cdata, _STORAGE_BYTES) for tensor in tensors]
        self._bytes = b"".join(self._records)

    def matches(self, tensors: Sequence[torch.Tensor]) -> bool:
        # Equal addresses also prove that the tensors' records are still there to be read.
        return list(map(_address_of, tensors)) == self._addresses and b"".join(self._records) == self._bytes


@cache
def _sees_every_change() -> bool:
    changes: list[Callable[[torch.Tensor], torch.Tensor]] = [
        lambda data: data.add_(1),
        lambda data: torch.zeros_like(data),
        lambda data: data.transpose(-1, -2),
        lambda data: data[..., :1],
        lambda data: data.as_strided(data.shape, data.stride(), 1),
        lambda data: data.view(torch.bfloat16),
    ]
    for change in changes:
        with torch.inference_mode(False):
            tensor = torch.zeros(8, dtype=torch.float16, device="cpu")[:4].view(1, 1, 1, 2, 2)
            torch._lazy_clone(tensor)
            snapshot = Snapshot([tensor])
            tensor.data = change(tensor.data)
        if snapshot.matches([tensor]):
            return False
    return True


def snapshot_of(tensors: Sequence[torch.Tensor]) -> Snapshot | None:
    """None where one could miss a change. The tensors must be marked as copy-on-write."""
    is_reliable = all(tensor.dim() <= _MOST_AXES for tensor in tensors) and _sees_every_change()
    return Snapshot(tensors) if is_reliable else None
