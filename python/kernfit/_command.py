"""Tuning and building start compilers and workers that may be killed, so they run in the kernfit command.

Keywords are its flags, with `_` for `-`: a list repeats the flag, a dict gives NAME=VALUE, True is a
switch, and range(1, 33) is 1..32. Each function gives what the command prints with --json.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from kernfit._errors import InputError, error_of
from kernfit._install import installed
from kernfit._progress import Progress

Path = str | os.PathLike[str]

# What joins the sizes in a tuple, where that is not a comma.
_SEPARATORS = {"shape": "x", "also_shape": "x"}
# How long an interrupted command may take to log its finished trials.
_GRACE_S = 10


def _text(flag: str, value: object) -> str:
    if isinstance(value, range):
        if not value or value.step != 1:
            raise InputError(f"{flag} takes a range that is not empty and has a step of 1, not {value}")
        return f"{value[0]}..{value[-1]}"
    if isinstance(value, tuple | list):
        return _SEPARATORS.get(flag, ",").join(_text(flag, each) for each in value)
    return str(value)


def _words(flag: str, value: object) -> list[str]:
    option = "--" + flag.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [option] if value else []
    if isinstance(value, Mapping):
        pairs = [f"{name}={_text(flag, each)}" for name, each in value.items()]
        # One --also-shape is one more size of the whole model, so it names all the inputs that change.
        return [
            f"{option}={text}" for text in ([",".join(pairs)] if flag == "also_shape" and pairs else pairs)
        ]
    if isinstance(value, list) and flag not in ("target", "block", "grid"):
        return [word for each in value for word in _words(flag, each)]
    return [f"{option}={_text(flag, value)}"]


def words_of(flags: Mapping[str, object]) -> list[str]:
    return [word for flag, value in flags.items() for word in _words(flag, value)]


def environment() -> dict[str, str]:
    """Lets the command find the NVRTC that pip has put beside this package."""
    return {"VIRTUAL_ENV": sys.prefix, **os.environ}


def relay(errors: Iterable[str], progress: Progress) -> str:
    """Shows the command's progress and notes as they come, and gives its error message."""
    last_words = ""
    for line in errors:
        if last_words or line.startswith("kernfit: "):
            last_words += line
        elif status := re.fullmatch(r"progress ([0-9.]+) +(.*)\n", line):
            progress.show(float(status[1]), status[2])
        else:
            progress.note(line)
    return last_words.removeprefix("kernfit: ").strip()


def _interrupt(process: subprocess.Popen[str]) -> None:
    """A notebook's interrupt may reach only Python. Ctrl-C reaches both, so it gets a moment first."""
    try:
        process.wait(0.5)
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_S)
        process.kill()


def _ask(command: str, work: tuple[Path, ...], flags: dict[str, object]) -> dict[str, Any]:
    arguments = [str(installed("bin/kernfit")), command, "--json", *words_of(flags), "--", *map(str, work)]
    with (
        Progress() as progress,
        tempfile.TemporaryFile() as result,
        subprocess.Popen(
            arguments,
            stdout=result,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=environment() | {"KERNFIT_PROGRESS": "relay" if progress.is_shown else ""},
        ) as process,
    ):
        try:
            last_words = relay(process.stderr or (), progress)
        except KeyboardInterrupt:
            _interrupt(process)
            raise
        status = process.wait()
        result.seek(0)
        printed = result.read()
    if status not in (0, 1) or not printed:
        raise error_of(status, last_words or f"kernfit ended with {status}")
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
    os.execve(program, [str(program), *sys.argv[1:]], environment())
