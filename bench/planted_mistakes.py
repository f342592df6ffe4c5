"""Counts the false alarms of `kernfit verify` on working code, and the planted mistakes that it finds.

    bench/planted_mistakes.py build/bin/kernfit compile_commands.json --target a100 --mistakes 48 --seed 1

Each mistake is one edit of a source, in a copy beside it. Read the misses: some edits are harmless.
"""

import argparse
import json
import random
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
LAUNCH = re.compile(r"<<<\s*([\w.]+)\s*,\s*([\w.]+)\s*>>>\s*\(([^;]*);")
ALLOCATION = re.compile(r"cudaMalloc\(\s*(?:\(\s*void\s*\*\s*\*\s*\))?\s*&(\w+)\s*,([^;]*);")
KERNEL = re.compile(r"__global__\s+void\s+(\w+)\s*\([^{;]*\{(.*?)\n\}", re.DOTALL)
LARGE_TILE = "__shared__ volatile float planted[13000]; planted[threadIdx.x] = planted[threadIdx.x ^ 1];"


@dataclass(frozen=True)
class Mistake:
    kind: str
    verdict: str
    start: int
    end: int
    text: str


def mistakes_in(source: str, results: list[Json]) -> Iterator[Mistake]:
    # Comments become blanks, so that offsets hold.
    code = COMMENT.sub(lambda comment: re.sub(r"[^\n]", " ", comment[0]), source)
    launches = list(LAUNCH.finditer(code))
    for launch in launches:
        yield Mistake("block too large", "resource_overflow", *launch.span(2), "dim3(64, 32)")
        yield Mistake("no opt-in", "resource_overflow", launch.end(2), launch.end(2), ", 60000")
    for allocation in ALLOCATION.finditer(code):
        name = allocation[1]
        write = f" *(char*){name} = 0;"
        yield Mistake("host writes", "host_side_access", allocation.end(), allocation.end(), write)
        if any(re.search(rf"\b{name}\b", launch[3]) for launch in launches):
            pageable = f"[](void** p, size_t n) {{ *p = malloc(n); return cudaSuccess; }}((void**)&{name},"
            yield Mistake("pageable", "host_side_access", allocation.start(), allocation.start(2), pageable)
    compiled = {name for result in results for name in re.findall(r"\w+", result["kernel"])}
    for kernel in KERNEL.finditer(code):
        if kernel[1] not in compiled:
            continue
        yield Mistake("static shared", "resource_overflow", kernel.start(2), kernel.start(2), LARGE_TILE)
        if "blockIdx.x" in kernel[2] and re.search(rf"\b{kernel[1]}\b[^;(]*<<<\s*(?!1\s*,)", code):
            yield Mistake("no bind", "missing_bind", *kernel.span(2), kernel[2].replace("blockIdx.x", "0"))


def verify(entry: Json, options: argparse.Namespace) -> list[Json]:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as database:
        json.dump([entry], database)
        database.flush()
        command = [options.kernfit, "verify", database.name, "--target", options.target, "--json"]
        printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return json.loads(printed)["results"] if printed else []


def remarks(results: list[Json], kind: str, verdict: str) -> int:
    return sum(remark["verdict"] == verdict for result in results for remark in result[kind])


def plant(entry: Json, clean: list[Json], mistake: Mistake, options: argparse.Namespace) -> str:
    path = Path(entry["directory"], entry["file"])
    source = path.read_text(errors="replace")
    with tempfile.NamedTemporaryFile("w", suffix=".cu", dir=path.parent) as copy:
        copy.write(source[: mistake.start] + mistake.text + source[mistake.end :])
        copy.flush()
        results = verify({**entry, "file": copy.name}, options)
    outcome = "does not compile" if not results or remarks(results, "findings", "compile_error") else "missed"
    for kind, name in (("warnings", "warned"), ("findings", "rejected")):
        if remarks(results, kind, mistake.verdict) > remarks(clean, kind, mistake.verdict):
            outcome = name
    line = source.count("\n", 0, mistake.start) + 1
    print(f"{path}:{line}: {mistake.kind}: {outcome}", flush=True)
    return outcome


def count_false_alarms(results: list[Json]) -> None:
    kernels = {(result["file"], result["symbol"]) for result in results if "symbol" in result}
    print(f"{len(kernels)} kernels in {len({file for file, _ in kernels})} files")
    for kind in ("findings", "warnings"):
        found = {
            f"{result['file']}: {result['kernel']}: {remark['message']}"
            for result in results
            for remark in result[kind]
        }
        print(f"{len(found)} {kind}", *sorted(found), sep="\n  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernfit")
    parser.add_argument("database", type=Path)
    parser.add_argument("--target", default="a100")
    parser.add_argument("--mistakes", type=int, default=48)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    entries = [entry for entry in json.loads(options.database.read_text()) if entry["file"].endswith(".cu")]
    with ThreadPoolExecutor(options.jobs) as pool:
        verified = list(pool.map(lambda entry: verify(entry, options), entries))
        count_false_alarms([result for results in verified for result in results])

        # One mistake of a kind in each file, and the kinds in equal numbers.
        draw = random.Random(options.seed)
        by_kind: dict[str, list[tuple[Json, list[Json], Mistake]]] = {}
        for entry, clean in zip(entries, verified, strict=True):
            if not clean or any(result["findings"] for result in clean):
                continue
            source = Path(entry["directory"], entry["file"]).read_text(errors="replace")
            possible = list(mistakes_in(source, clean))
            draw.shuffle(possible)
            for kind, mistake in {mistake.kind: mistake for mistake in possible}.items():
                by_kind.setdefault(kind, []).append((entry, clean, mistake))
        chosen = [
            case
            for cases in by_kind.values()
            for case in draw.sample(cases, min(len(cases), options.mistakes // len(by_kind)))
        ]
        print(dict(Counter(pool.map(lambda case: plant(case[0], case[1], case[2], options), chosen))))


if __name__ == "__main__":
    main()
