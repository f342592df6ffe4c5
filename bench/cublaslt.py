"""cuBLASLt in f16 and FP8 through ctypes, so that every algorithm that it proposes can be timed."""

import ctypes
from collections.abc import Callable, Iterator
from functools import cache, partial

import torch

# From cublasLt.h.
_F32, _COMPUTE_F32 = 0, 68
_TYPES = {torch.float16: 2, torch.float8_e4m3fn: 28}
_TRANSPOSE_A, _EPILOGUE, _BIAS_POINTER, _FAST_ACCUMULATION = 3, 7, 8, 25
_BIAS, _GELU = 4, 32
_MAX_WORKSPACE = 1
_WORKSPACE_BYTES = 32 << 20
_RESULT_WORDS = 12
_ALGORITHMS = 16


@cache
def _library() -> ctypes.CDLL:
    """The one that PyTorch has loaded."""
    return ctypes.CDLL(f"libcublasLt.so.{str(torch.version.cuda).split('.')[0]}")


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} failed with status {status}")


def _create(name: str, *arguments: object) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    _call(name, ctypes.byref(handle), *arguments)
    return handle


def _layout(matrix: torch.Tensor) -> ctypes.c_void_p:
    """cuBLAS is column-major, so it sees the transpose."""
    rows, columns = map(ctypes.c_int64, matrix.shape)
    return _create("cublasLtMatrixLayoutCreate", _TYPES[matrix.dtype], columns, rows, columns)


def _address(tensor: torch.Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


def version() -> int:
    return int(_library().cublasLtGetVersion())


def products(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    residual: torch.Tensor | None,
    gelu: bool,
    transposed: bool,
) -> Iterator[Callable[[], torch.Tensor]]:
    """Each way to get x @ weight + bias, then the residual or GELU. A `transposed` weight is [n, k]."""
    output = bias.new_empty(x.shape[0], len(bias))
    workspace = bias.new_empty(_WORKSPACE_BYTES // 2)
    handle = _create("cublasLtCreate")
    product = _create("cublasLtMatmulDescCreate", _COMPUTE_F32, _F32)
    for attribute, value in (
        (_TRANSPOSE_A, ctypes.c_int(transposed)),
        (_EPILOGUE, ctypes.c_int(_BIAS | _GELU * gelu)),
        (_BIAS_POINTER, _address(bias)),
        # As in kernfit's kernels, sums of FP8 products then stay in the tensor cores.
        (_FAST_ACCUMULATION, ctypes.c_int8(x.element_size() == 1)),
    ):
        _call(
            "cublasLtMatmulDescSetAttribute",
            product,
            attribute,
            ctypes.byref(value),
            ctypes.c_size_t(ctypes.sizeof(value)),
        )
    preference = _create("cublasLtMatmulPreferenceCreate")
    room = ctypes.c_size_t(_WORKSPACE_BYTES)
    _call(
        "cublasLtMatmulPreferenceSetAttribute",
        preference,
        _MAX_WORKSPACE,
        ctypes.byref(room),
        ctypes.c_size_t(8),
    )
    a, b, c = _layout(weight), _layout(x), _layout(output)
    results, count = (ctypes.c_uint64 * _RESULT_WORDS * _ALGORITHMS)(), ctypes.c_int()
    _call(
        "cublasLtMatmulAlgoGetHeuristic",
        handle,
        product,
        a,
        b,
        c,
        c,
        preference,
        _ALGORITHMS,
        results,
        ctypes.byref(count),
    )

    def run(algorithm: object) -> torch.Tensor:
        alpha, beta = (ctypes.byref(ctypes.c_float(factor)) for factor in (1, residual is not None))
        added = _address(output if residual is None else residual)
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        _call(
            "cublasLtMatmul",
            handle,
            product,
            alpha,
            _address(weight),
            a,
            _address(x),
            b,
            beta,
            added,
            c,
            _address(output),
            c,
            algorithm,
            _address(workspace),
            room,
            stream,
        )
        return output

    for index in range(count.value):
        yield partial(run, results[index])
