"""The turn on a GPU that kernfit's tuners and servers take, as in measure/rpc/gpu_turn.cpp."""

import errno
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

# kernfit binds the whole of sun_path, and its padding is part of an abstract name.
NAME_BYTES = 108

_held: list[socket.socket] = []


def _take_turn() -> socket.socket:
    uuid = str(torch.cuda.get_device_properties(0).uuid).replace("-", "")
    name = f"\0kernfit-gpu-{uuid}".ljust(NAME_BYTES, "\0")
    while True:
        lock = socket.socket(socket.AF_UNIX)
        try:
            lock.bind(name)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            # The holder never accepts, and its closing hangs up on all who wait.
            with lock, suppress(ConnectionResetError):
                if lock.connect_ex(name) == 0:
                    lock.recv(1)
                else:
                    time.sleep(0.001)
        else:
            lock.listen()
            return lock


@contextmanager
def gpu_alone() -> Iterator[None]:
    """Keeps tuners, and others who call this, off the GPU. It may be nested."""
    if _held:
        yield
        return
    _held.append(_take_turn())
    try:
        yield
        torch.cuda.synchronize()
    finally:
        _held.pop().close()
