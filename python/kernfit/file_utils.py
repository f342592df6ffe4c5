"""tune_kernel's results as T4 files, under the names that Kernel Tuner's scripts import."""

import json
import os
import platform
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_SCHEMA_VERSION = "1.0.0"


def _store(filename: str | os.PathLike[str], content: Mapping[str, object]) -> None:
    path = Path(filename) if str(filename).endswith(".json") else Path(f"{filename}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"schema_version": _SCHEMA_VERSION, **content}, indent=1))


def store_output_file(
    output_filename: str | os.PathLike[str],
    results: Iterable[Mapping[str, Any]],
    tune_params: Mapping[str, object],
    objective: str = "time",
) -> None:
    """T4 results, which `kernfit tune --replay` reads too."""
    entries = [
        {
            "configuration": {name: result[name] for name in tune_params},
            "times": {"runtimes": [result["time"]]},
            "invalidity": "correct",
            "correctness": 1,
            "measurements": [
                {"name": name, "value": value, "unit": "milliseconds" if name == "time" else ""}
                for name, value in result.items()
                if name not in tune_params
            ],
            "objectives": [objective],
        }
        for result in results
    ]
    _store(output_filename, {"metadata": {"timeunit": "milliseconds"}, "results": entries})


def store_metadata_file(metadata_filename: str | os.PathLike[str]) -> None:
    """T4 metadata about the host. tune_kernel's second result describes the GPU, which may be remote."""
    packages = {
        name: sys.modules[name].__version__ for name in ("numpy", "cupy", "torch") if name in sys.modules
    }
    requirements = [f"{name}=={version}" for name, version in packages.items()]
    environment = {
        "python": platform.python_version(),
        "system": platform.platform(),
        "requirements": requirements,
    }
    hardware = {"machine": platform.machine(), "cores": os.cpu_count()}
    _store(metadata_filename, {"metadata": {"environment": environment, "hardware": hardware}})
