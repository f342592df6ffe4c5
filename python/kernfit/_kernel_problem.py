"""What tune_kernel and run_kernel share: one kernel, its space and its data, as the engine takes them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernfit._errors import InputError
from kernfit._kernel_data import KernelData
from kernfit._kernel_launch import KernelLaunch
from kernfit._kernel_space import KernelSpace, Params

# That of numpy.allclose, with which Kernel Tuner compares.
_RELATIVE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class KernelProblem:
    name: str
    # The source's file, if it has one.
    file: Path | None
    launch: KernelLaunch
    space: KernelSpace
    data: KernelData
    constants: Sequence[str]
    compiler_options: Sequence[str]
    folder: Path

    def opening(self, references: Sequence[Mapping[str, object]] = ()) -> dict[str, object]:
        """The problem's part of the first message."""
        if isinstance(self.compiler_options, str):
            raise InputError("compiler_options must be a list of strings")
        file = self.file or self.folder / "kernel.cu"
        if not self.file:
            # The engine looks here for headers and variables. A generator's text comes with each config.
            text = "" if callable(self.launch.source) else self.launch.source
            file.write_text(f"{text}\n// {' '.join(self.constants)}\n")
        kernel = {
            "KernelName": self.name,
            "KernelFile": str(file),
            "CompilerOptions": [*self.compiler_options, "-I."],
            "LocalSize": {"X": 1},
            "GlobalSize": {"X": 1},
            "Arguments": self.data.t1_arguments,
            "ReferenceArguments": references,
        }
        return {
            "problem": {"ConfigurationSpace": self.space.t1_space(), "KernelSpecification": kernel},
            "folder": str(Path.cwd()),
            "axes": list(self.space.axes().values()),
            "rtol": _RELATIVE_TOLERANCE,
        }

    def candidate(self, params: Params) -> dict[str, Any]:
        candidate = self.launch.at(params)
        source = candidate["source"]
        for name in self.constants:
            # A variable that the module lacks is left unfilled, since a config may have compiled it out.
            if not re.search(rf"\b{re.escape(name)}\b", source) and not re.search(r'#\s*include\s*"', source):
                raise InputError(f"cmem_args: the kernel's source has no variable '{name}'")
        return candidate


def cause_of(result: Mapping[str, Any]) -> str:
    finding = result["findings"][0]
    fix = f"\nfix: {finding['fix']}" if finding.get("fix") else ""
    line = f" at line {finding['line']} of {Path(finding['file']).name}" if finding.get("line") else ""
    return f"{finding['verdict']}{line}: {finding['message']}{fix}"
