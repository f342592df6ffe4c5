"""Compares the kernels that `kernfit verify` finds in binaries, and their resources, with cuobjdump's.

    bench/binaries_vs_cuobjdump.py build/bin/kernfit CUOBJDUMP libcurand.so some.whl ...

Each architecture that a file has machine code for is verified as a target, so that each cubin is chosen once.
"""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

# The image, the symbol, then registers, stack and static shared memory.
Kernel = tuple[str, str, int, int, int]
RESERVED_SHARED = 1024


def by_cuobjdump(program: str, file: Path) -> Counter[Kernel]:
    if zipfile.is_zipfile(file):
        with tempfile.TemporaryDirectory() as folder:
            zipfile.ZipFile(file).extractall(folder)
            return sum((by_cuobjdump(program, each) for each in Path(folder).rglob("*.so")), Counter())
    listing = subprocess.run([program, "-res-usage", file], capture_output=True, text=True).stdout
    kernels: Counter[Kernel] = Counter()
    for part in listing.split("Fatbin elf code:")[1:]:
        image, arch = re.findall(r"arch = (sm_(\d+)\w?)", part)[0]
        # Only a kernel has a bank of parameters.
        usage = r"Function (\S+):\n\s+REG:(\d+) STACK:(\d+) SHARED:(\d+).*CONSTANT\[0\]"
        for symbol, registers, stack, shared in re.findall(usage, part):
            reserved = RESERVED_SHARED if int(arch) >= 90 and int(shared) >= RESERVED_SHARED else 0
            kernels[image.rstrip("f"), symbol, int(registers), int(stack), int(shared) - reserved] += 1
    return kernels


def by_kernfit(program: str, file: Path, archs: set[int]) -> Counter[Kernel]:
    kernels: Counter[Kernel] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for arch in archs:
            target = Path(folder, "board.toml")
            target.write_text(f'base = "sm_90"\narch = {arch}\ncuda = "99.0"\n')
            command = [program, "verify", str(file), "--target", str(target), "--json"]
            for row in json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["results"]:
                image = row.get("image", "").rstrip("f")
                if image.rstrip("a") == f"sm_{arch}":
                    used = row["resources"]
                    kernels[
                        image, row["symbol"], used["registers"], used["stack"], used["static_shared"]
                    ] += 1
    return kernels


def main() -> int:
    kernfit, cuobjdump, *files = sys.argv[1:]
    differences = 0
    for file in map(Path, files):
        theirs = by_cuobjdump(cuobjdump, file)
        ours = by_kernfit(kernfit, file, {int(kernel[0][3:].rstrip("a")) for kernel in theirs})
        # Of a fatbin with code for both sm_90 and sm_90a, a driver loads only the second.
        shadowed = {(image[:-1], symbol) for image, symbol, *_ in ours if image.endswith("a")}
        missing = [kernel for kernel in theirs - ours if kernel[:2] not in shadowed]
        extra = list(ours - theirs)
        print(
            f"{file.name}: {(ours & theirs).total()} agree, {len(missing)} only in cuobjdump, "
            f"{len(extra)} only in kernfit"
        )
        for kernel in missing[:3] + extra[:3]:
            print("  ", *kernel)
        differences += len(missing) + len(extra) + (not theirs)
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main())
