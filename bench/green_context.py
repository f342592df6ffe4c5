"""Keeps this process's work to some of the GPU's SMs, as KERNFIT_SMS does for kernfit's."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

# From cuda.h: the size of CUdevResource and the place of its SM count, and three constants.
_RESOURCE_WORDS, _SM_COUNT_WORD = 36, 24
_SM_RESOURCE, _DEFAULT_STREAM, _NON_BLOCKING = 1, 1, 1


Entry = Callable[[], AbstractContextManager[None]]


def use_sms(count: int) -> Entry:
    """Makes a green context's stream PyTorch's current one. The result enters the context itself."""
    torch.cuda.synchronize()
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    whole, part = ((ctypes.c_uint * _RESOURCE_WORDS)() for _ in range(2))
    description, context, stream = (ctypes.c_void_p() for _ in range(3))
    call("cuDeviceGetDevResource", 0, whole, _SM_RESOURCE)
    call("cuDevSmResourceSplitByCount", part, ctypes.byref(ctypes.c_uint(1)), whole, None, 0, count)
    if part[_SM_COUNT_WORD] != count:
        raise SystemExit(f"this GPU gives {part[_SM_COUNT_WORD]} SMs, not {count}")
    call("cuDevResourceGenerateDesc", ctypes.byref(description), part, 1)
    call("cuGreenCtxCreate", ctypes.byref(context), description, 0, _DEFAULT_STREAM)
    call("cuGreenCtxStreamCreate", ctypes.byref(stream), context, _NON_BLOCKING, 0)
    torch.cuda.set_stream(torch.cuda.ExternalStream(stream.value))
    plain = ctypes.c_void_p()
    call("cuCtxFromGreenCtx", ctypes.byref(plain), context)

    @contextmanager
    def entered() -> Iterator[None]:
        call("cuCtxPushCurrent_v2", plain)
        yield
        call("cuCtxPopCurrent_v2", None)

    return entered
