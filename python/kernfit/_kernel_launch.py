"""A config's source, defines and launch, by Kernel Tuner's rules."""

import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernfit._errors import InputError
from kernfit._kernel_space import Params

_DEFAULT_BLOCK = (256, 1, 1)
_MATH = {"math": math} | {name: value for name, value in vars(math).items() if not name.startswith("_")}


def evaluated(formula: Any, params: Params, place: str) -> Any:  # noqa: ANN401
    """A function of the parameters, an expression over them, or a plain value."""
    if callable(formula):
        return formula(dict(params))
    if not isinstance(formula, str):
        return formula
    try:
        return eval(formula, _MATH | params)
    except (ArithmeticError, NameError, SyntaxError, TypeError) as error:
        raise InputError(f"{place}: '{formula}' fails at {params}: {error}") from None


def _size(formula: object, params: Params, place: str) -> int:
    size = evaluated(formula, params, place)
    if not isinstance(size, numbers.Real) or not abs(float(size)) < 2**62:
        raise InputError(f"{place} must give a number, not {size!r}")
    return int(float(size))


def _divisor(given: object, params: Params, place: str) -> Any:  # noqa: ANN401
    if isinstance(given, Iterable) and not isinstance(given, str):
        return math.prod(_divisor(each, params, place) for each in given)
    # Only an expression's value is cut to a whole number.
    return given(dict(params)) if callable(given) else _size(given, params, place)


def _as_source(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _macro_text(value: object, params: Params) -> str:
    if isinstance(value, str):
        return re.sub(r"\w+", lambda word: _as_source(params.get(word[0], word[0])), value)
    return _as_source(value(dict(params)) if callable(value) else value)


def read_source(kernel_source: Any) -> tuple[Any, Path | None]:  # noqa: ANN401
    """The text or the function that generates it, and the file that it is from."""
    if isinstance(kernel_source, list | tuple):
        if len(kernel_source) != 1:
            raise InputError("kernel_source: a list of files is not supported; #include the others")
        return read_source(kernel_source[0])
    if callable(kernel_source) or (isinstance(kernel_source, str) and re.search(r"[\n{;#]", kernel_source)):
        return kernel_source, None
    if not isinstance(kernel_source, str | os.PathLike):
        raise InputError("kernel_source must be CUDA source, a file's name, or a function that gives source")
    try:
        return Path(kernel_source).read_text(errors="replace"), Path(kernel_source).absolute()
    except OSError as error:
        raise InputError(f"kernel_source: cannot read '{kernel_source}': {error.strerror}") from None


@dataclass(frozen=True)
class KernelLaunch:
    source: Any
    problem_size: Any
    grid_divisors: tuple[object, object, object]
    block_size_names: Sequence[str] | None
    smem_args: Mapping[str, object] | None
    defines: Mapping[str, object] | None

    def __post_init__(self) -> None:
        if self.smem_args and set(self.smem_args) != {"size"}:
            raise InputError(f"smem_args takes only the key 'size', not {list(self.smem_args)}")
        if isinstance(self.block_size_names, str) or len(self.block_size_names or ()) > 3:
            raise InputError("block_size_names must be a list of up to three names")

    def _grid(self, params: Params, names: list[str]) -> list[int]:
        sizes = self.problem_size(dict(params)) if callable(self.problem_size) else self.problem_size
        sizes = list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
        if not 1 <= len(sizes) <= 3:
            raise InputError(f"problem_size must have one, two or three sizes, not {len(sizes)}")
        grid = []
        for axis, size, given, name in zip("xyz", [*sizes, 1, 1], self.grid_divisors, names, strict=False):
            divisor = _divisor(params.get(name, 1) if given is None else given, params, f"grid_div_{axis}")
            # The verifier rejects an empty grid, and says which config has it.
            grid.append(int(-(-_size(size, params, "problem_size") // divisor)) if divisor > 0 else 0)
        return grid

    def at(self, params: Params) -> dict[str, Any]:
        """As the engine takes it."""
        given = list(self.block_size_names or ())
        names = given + [f"block_size_{axis}" for axis in "xyz"][len(given) :]
        block = [
            _size(params.get(name, usual), params, name)
            for name, usual in zip(names, _DEFAULT_BLOCK, strict=True)
        ]
        grid = self._grid(params, names)
        if self.defines is None:
            sizes = zip([*names, *(f"grid_size_{axis}" for axis in "xyz")], block + grid, strict=True)
            defines = {name: _as_source(value) for name, value in (dict(sizes) | params).items()}
            defines["kernel_tuner"] = "1"
        else:
            defines = {name: _macro_text(value, params) for name, value in self.defines.items()}
        source = self.source(dict(params)) if callable(self.source) else self.source
        if not isinstance(source, str):
            raise InputError(f"kernel_source must return a string, not {type(source).__name__}")
        shared = _size((self.smem_args or {}).get("size", 0), params, "smem_args")
        return {"source": source, "defines": defines, "block": block, "grid": grid, "shared": shared}
