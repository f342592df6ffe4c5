#!/usr/bin/env python3
"""Predicts a model's winners for a board, and counts the arithmetic in their machine code's main loops.

The main loop is one step along K: the shortest loop with the opcode and a barrier, so with its loads and
copies. A patch is loaded before its loop over the taps, which has no barrier. The outermost loop also has
half2's move of its sums to FP32, or the loading of patches. The count is static, so an instruction counts
once, however often it runs.
It needs no GPU, but an nvdisasm that knows the board, such as conda-forge's cuda-nvdisasm 12.9.
"""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

from tuning import benchmark_parser, keys_of, print_table

INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]+\*/\s+\{?\s*(?:@!?\w+\s+)?([A-Z][A-Z0-9_]*)")


def loops_of(listing: str) -> list[list[str]]:
    """The opcodes from each label to each branch back to it."""
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    loops: list[list[str]] = [[]]
    for line in listing.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(opcodes)
        elif instruction := INSTRUCTION.match(line):
            opcodes.append(instruction[1])
            target = re.search(r"BRA.*`\((\.L\w+)\)", line)
            if target and target[1] in labels:
                loops.append(opcodes[labels[target[1]] :])
    return loops


def share_of(opcode: str, loop: list[str]) -> str:
    return f"{sum(each.startswith(opcode) for each in loop) / len(loop):.1%}" if loop else "unrolled"


def rows(records: list[dict[str, Any]], nvdisasm: str, opcode: str) -> Iterator[dict[str, Any]]:
    for record in records:
        if not record["workload"].startswith(("conv2d", "matmul")):
            continue
        listing = subprocess.check_output(
            [nvdisasm, "--print-code", f"{record['folder']}/kernel.cubin"], text=True
        )
        loops = [loop for loop in loops_of(listing) if any(each.startswith(opcode) for each in loop)]
        whole = max(loops, key=len, default=[])
        is_direct = "patch" in record["config"]["family"]
        loop = min((loop for loop in loops if is_direct or "BAR" in loop), key=len, default=whole)
        keys = keys_of(record["workload"])
        yield {
            "layer": " ".join(f"{key}={keys[key]}" for key in ("c", "h", "k", "r", "stride") if key in keys),
            "family": record["config"]["family"],
            "predicted us": record["time_us"],
            "instructions": len(loop),
            opcode: share_of(opcode, loop),
            "of the outermost loop": share_of(opcode, whole),
            "local loads and stores": len(re.findall(r"\b(?:LDL|STL)\b", listing)),
        }


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("target")
    parser.add_argument("opcode", help="such as HFMA2 or HMMA")
    parser.add_argument("--model", default="builtin:resnet18")
    parser.add_argument("--accumulate", default="f32")
    parser.add_argument("--nvdisasm", default="nvdisasm")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        shared = ["--target", arguments.target, "--log", f"{folder}/predicted.db"]
        types = ["--dtype=f16", "--accumulate", arguments.accumulate]
        tuned = subprocess.check_output(
            [arguments.kernfit, "tune", arguments.model, *types, *shared], text=True
        )
        best = subprocess.check_output(
            [arguments.kernfit, "log", "best", *shared, "--extract", folder, "--json"]
        )
        print_table(rows(json.loads(best)["records"], arguments.nvdisasm, arguments.opcode))
        print(tuned.splitlines()[-1])


if __name__ == "__main__":
    main()
