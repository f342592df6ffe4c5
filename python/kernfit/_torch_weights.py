"""Tells cheaply whether tensors still hold what a bundle was built from.

A tensor's version misses writes through `.data`. So each storage is marked as copy-on-write, with no second
owner: PyTorch then drops the mark on any access that may write, and copies nothing.
"""

import contextlib
import hashlib
import itertools
from collections.abc import Sequence

import torch

from kernfit._torch_snapshot import snapshot_of

_is_marked = getattr(torch._C, "_is_cow_tensor", lambda _tensor: False)


class _Marks:
    """Graphs may share a weight, and the one that marks it again must not hide a write from the others."""

    def __init__(self) -> None:
        self._serials = itertools.count(1)
        self.latest = 0
        self._by_storage: dict[int, int] = {}

    def renew(self, tensor: torch.Tensor) -> int | None:
        """A number that changes whenever the storage may have been written. None if it cannot be marked."""
        storage = tensor.untyped_storage()._cdata
        if not _is_marked(tensor):
            # Memory that PyTorch does not own, such as NumPy's, is refused.
            with contextlib.suppress(RuntimeError, AttributeError):
                torch._lazy_clone(tensor.detach())
            if not _is_marked(tensor):
                return None
            self._by_storage[storage] = self.latest = next(self._serials)
        return self._by_storage.get(storage, 0)


_marks = _Marks()


def _digest(tensor: torch.Tensor) -> tuple[object, ...]:
    # NumPy's view counts as a write, so it is taken of a copy.
    copy = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    return tensor.shape, tensor.dtype, hashlib.sha256(copy.reshape(-1).view(torch.uint8).numpy()).digest()


class WatchedWeights:
    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self._digests = [_digest(weight) for weight in weights]
        self._serials = [_marks.renew(weight) for weight in weights]
        self._aliases = [weight.detach() for weight in weights]
        self._remember(weights)

    def _remember(self, weights: Sequence[torch.Tensor]) -> None:
        self._latest = _marks.latest
        self._snapshot = None if None in self._serials else snapshot_of(weights)

    def are_in(self, weights: Sequence[torch.Tensor]) -> bool:
        if self._snapshot and self._latest == _marks.latest and self._snapshot.matches(weights):
            return True
        return self._have_same_values(weights)

    def _have_same_values(self, weights: Sequence[torch.Tensor]) -> bool:
        for index, weight in enumerate(weights):
            serial = _marks.renew(weight)
            if (
                serial is not None
                and serial == self._serials[index]
                and weight.is_set_to(self._aliases[index])
            ):
                continue
            if _digest(weight) != self._digests[index]:
                # These may be another module's, which says nothing of whether the watched ones have changed.
                self._latest = -1
                return False
            # Some of PyTorch's operators drop the mark though they only read.
            self._serials[index], self._aliases[index] = _marks.renew(weight), weight.detach()
        self._remember(weights)
        return True
