"""Helpers for tune_kernel's results, under the names that Kernel Tuner's scripts import."""

from collections.abc import Iterable, Mapping
from typing import Any


def get_best_config(
    results: Iterable[dict[str, Any]], objective: str = "time", objective_higher_is_better: bool = False
) -> dict[str, Any]:
    return (max if objective_higher_is_better else min)(results, key=lambda result: result[objective])


def get_config_string(params: Mapping[str, Any], keys: Iterable[str] | None = None) -> str:
    """One line, such as `block_size_x=128, time=0.0521ms`."""
    texts = {
        key: f"{params[key]:.4g}" if isinstance(params[key], float) else str(params[key])
        for key in (params if keys is None else keys)
    }
    return ", ".join(f"{key}={text}{'ms' if key == 'time' else ''}" for key, text in texts.items())
