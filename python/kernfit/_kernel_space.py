"""tune_params and restrictions, as the ConfigurationSpace of a T1 problem."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kernfit._errors import InputError

Params = dict[str, Any]

# A function is called for every config before the search starts, which takes seconds for this many.
_MOST_TABULATED = 1 << 24
# Kernel Tuner sets the board's clocks and power limit from parameters of these names.
_BOARD_SETTINGS = ("nvml_gr_clock", "nvml_mem_clock", "nvml_pwr_limit", "nvml_locked_", "tegra_gr_clock")
# The engine needs a parameter, and a kernel may have none.
_PLACEHOLDER = "kernfit_no_parameter"


def _plain(value: object, name: str) -> int | float | str:
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, int | float | str) or (isinstance(value, float) and not math.isfinite(value)):
        raise InputError(f"the parameter '{name}' has the value {value!r}, which is no number or string")
    return value


def _values_of(name: str, values: object) -> list[int | float | str]:
    if name == "time" or name.startswith(_BOARD_SETTINGS):
        cause = "results use that name" if name == "time" else "kernfit does not change a board's settings"
        raise InputError(f"the parameter '{name}' is not supported: {cause}")
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"tune_params['{name}'] must be a list of values, not {values!r}")
    return list(dict.fromkeys(_plain(value, name) for value in values))


def _on_params(function: Callable[..., object], names: list[str]) -> Callable[[Params], object]:
    """A restriction takes the parameters that it names, or one dict of them, or all in their order."""
    signature = inspect.signature(function).parameters.values()
    needed = [
        each.name
        for each in signature
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (each.default is each.empty or each.name in names)
    ]
    if any(each.kind is each.VAR_KEYWORD for each in signature) and set(needed) <= set(names):
        return lambda params: function(**params)
    if needed and set(needed) <= set(names):
        return lambda params: function(**{name: params[name] for name in needed})
    if len(needed) == 1:
        return function
    if len(needed) in (0, len(names)):
        return lambda params: function(*params.values())
    raise InputError(f"restrictions: a function takes {needed}, and the parameters are {names}")


class KernelSpace:
    def __init__(self, tune_params: Mapping[str, Iterable[object]], restrictions: object = None) -> None:
        if not isinstance(tune_params, Mapping):
            raise InputError("tune_params must be a dict, with a list of values for each parameter")
        self.values = {name: _values_of(name, values) for name, values in tune_params.items()}
        # JSON keeps neither True apart from 1 nor 2.0 from 2, and neither does a dict's key.
        self._originals = {name: {value: value for value in values} for name, values in self.values.items()}
        self.size = math.prod(map(len, self.values.values()))
        rules = restrictions if isinstance(restrictions, list | tuple) else [restrictions]
        rules = [rule for rule in rules if rule is not None]
        if not all(isinstance(rule, str) or callable(rule) for rule in rules):
            raise InputError("restrictions must be strings or functions")
        self._texts = [rule for rule in rules if isinstance(rule, str)]
        self._functions = [_on_params(rule, list(self.values)) for rule in rules if callable(rule)]

    def axes(self) -> dict[str, list[int | float | str]]:
        return {
            name: [int(value) if isinstance(value, bool) else value for value in values]
            for name, values in (self.values or {_PLACEHOLDER: [0]}).items()
        }

    def t1_space(self) -> dict[str, object]:
        parameters = [{"Name": name, "Values": values} for name, values in self.axes().items()]
        return {"TuningParameters": parameters, "Conditions": self._texts}

    def table(self) -> bytes:
        """For each config, whether the functions allow it. The engine evaluates the strings itself."""
        if not self._functions:
            return b""
        if self.size > _MOST_TABULATED:
            raise InputError(
                f"restrictions: functions take at most {_MOST_TABULATED} configs, and tune_params has "
                f"{self.size}; write them as strings"
            )
        configs = (
            dict(zip(self.values, each, strict=True)) for each in itertools.product(*self.values.values())
        )
        table = bytes(all(allows(params) for allows in self._functions) for params in configs)
        if not any(table):
            raise InputError("restrictions: no config meets them")
        return table

    def params_of(self, config: Mapping[str, object]) -> Params:
        """The caller's own values, in the caller's order."""
        return {name: originals[config[name]] for name, originals in self._originals.items()}  # type: ignore[index]
