"""Tuning and building start compilers and workers that may be killed, so they run in the kernfit command.

Keywords are its flags, with `_` for `-`: a list repeats the flag, a dict gives NAME=VALUE, and True is a
switch. Each function gives what the command prints with --json.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import Any

from kernfit._errors import error_of
from kernfit._install import installed

Path = str | os.PathLike[str]

# What joins the sizes in a tuple, where that is not a comma.
_SEPARATORS = {"shape": "x"}


def _text(flag: str, value: object) -> str:
    return _SEPARATORS.get(flag, ",").join(map(str, value)) if isinstance(value, tuple) else str(value)


def _words(flag: str, value: object) -> list[str]:
    option = "--" + flag.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [option] if value else []
    if isinstance(value, Mapping):
        return [f"{option}={name}={_text(flag, each)}" for name, each in value.items()]
    if isinstance(value, list) and flag not in ("target", "block", "grid"):
        return [f"{option}={each}" for each in value]
    return [f"{option}={_text(flag, tuple(value) if isinstance(value, list) else value)}"]


def _environment() -> dict[str, str]:
    """Lets the command find the NVRTC that pip has put beside this package."""
    return {"VIRTUAL_ENV": sys.prefix, **os.environ}


def _ask(command: str, work: tuple[Path, ...], flags: dict[str, object]) -> dict[str, Any]:
    words = [word for flag, value in flags.items() for word in _words(flag, value)]
    arguments = [str(installed("bin/kernfit")), command, "--json", *words, "--", *map(str, work)]
    last_words = ""
    with (
        tempfile.TemporaryFile() as result,
        subprocess.Popen(
            arguments, stdout=result, stderr=subprocess.PIPE, text=True, errors="replace", env=_environment()
        ) as process,
    ):
        for line in process.stderr or ():
            if last_words or line.startswith("kernfit: "):
                last_words += line
            else:
                sys.stderr.write(line)
        status = process.wait()
        result.seek(0)
        printed = result.read()
    if status not in (0, 1) or not printed:
        raise error_of(status, last_words.removeprefix("kernfit: ").strip() or f"kernfit ended with {status}")
    answer: dict[str, Any] = json.loads(printed)
    return answer


def tasks(*work: Path, **flags: object) -> dict[str, Any]:
    """What would be tuned."""
    return _ask("tasks", work, flags)


def tune(*work: Path, **flags: object) -> dict[str, Any]:
    """Tunes models or workloads. A task's "best" is None where nothing was valid."""
    return _ask("tune", work, flags)


def verify(kernel: Path, *more: Path, **flags: object) -> dict[str, Any]:
    """One result for each launch and target. A rejection is a result, not an exception."""
    return _ask("verify", (kernel, *more), flags)


def build(model: Path, output: Path, **flags: object) -> dict[str, Any]:
    """Writes a bundle. Raises Rejected for an untuned layer, unless allow_untuned=True."""
    return _ask("build", (model,), {"output": output, **flags})


def check(model: Path, **flags: object) -> dict[str, Any]:
    """Compares a bundle of the model with the model in FP32. A failure is a result, not an exception."""
    return _ask("check", (model,), flags)


def inspect(bundle: Path) -> dict[str, Any]:
    """A bundle's target, inputs, outputs, layers and memory."""
    return _ask("inspect", (bundle,), {})


def main() -> None:
    """The wheel's `kernfit` command."""
    program = installed("bin/" + ("kernfit-server" if sys.argv[0].endswith("-server") else "kernfit"))
    os.execve(program, [str(program), *sys.argv[1:]], _environment())
