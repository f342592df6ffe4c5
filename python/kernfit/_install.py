import os
from pathlib import Path

from kernfit._errors import BrokenEnvironment


def installed(relative: str) -> Path:
    """A program or a library: from the wheel, or else from KERNFIT_BUILD or the checkout's build."""
    package = Path(__file__).resolve().parent
    for root in (package, Path(os.environ.get("KERNFIT_BUILD") or package.parent.parent / "build")):
        if (root / relative).exists():
            return root / relative
    raise BrokenEnvironment(f"{package / relative} is missing; reinstall kernfit, or run scripts/build")
