"""A kernel as a Python function, under the name that Kernel Tuner's scripts import."""

from collections.abc import Mapping, Sequence
from typing import Any

from kernfit._errors import InputError
from kernfit._kernel_data import Array, package_of
from kernfit._tune_kernel import run_kernel


def _is_on_gpu(array: Array) -> bool:
    return package_of(array) == "cupy" or bool(getattr(array, "is_cuda", False))


class PythonKernel:
    """Each call is a run_kernel, which compiles and copies anew. That suits tests, and not inner loops.

    `inputs` marks the arguments that a call supplies; the others keep what the last call left. A call returns
    the host's arrays that `outputs` marks. Arrays on the GPU are updated in place.
    `options` are run_kernel's.
    """

    def __init__(
        self,
        kernel_name: str,
        kernel_string: object,
        problem_size: object,
        arguments: Sequence[Array],
        params: Mapping[str, object] | None = None,
        inputs: Sequence[bool] | None = None,
        outputs: Sequence[bool] | None = None,
        verbose: bool = True,
        **options: Any,  # noqa: ANN401
    ) -> None:
        self._kernel = (kernel_name, kernel_string, problem_size)
        self._held = list(arguments)
        self._params = params or {}
        self._inputs = inputs or [True] * len(arguments)
        self._outputs = outputs or [True] * len(arguments)
        self._options = {"quiet": not verbose, **options}
        if not len(self._inputs) == len(self._outputs) == len(arguments):
            raise InputError(f"inputs and outputs must each have {len(arguments)} entries, as arguments has")

    def __call__(self, *arguments: Array) -> list[Array]:
        if len(arguments) != len(self._held):
            raise InputError(f"the kernel takes {len(self._held)} arguments, not {len(arguments)}")
        given = [
            new if is_input else old
            for new, old, is_input in zip(arguments, self._held, self._inputs, strict=True)
        ]
        self._held = run_kernel(*self._kernel, given, self._params, **self._options)
        results = []
        for argument, passed, after, is_output in zip(
            arguments, given, self._held, self._outputs, strict=True
        ):
            if _is_on_gpu(argument):
                argument[...] = after
            elif is_output and after is not passed:
                # run_kernel copies arrays, and hands scalars back as they are.
                results.append(after)
        return results
