"""tune_kernel's results in the format of Kernel Tuner's caches, which `kernfit tune --replay` reads too."""

import hashlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernfit._errors import InputError
from kernfit._kernel_space import Params

_SAVE_EVERY_S = 5


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


class KernelCache:
    """An entry counts only for the very source, launch and check that it was measured with."""

    def __init__(self, path: str | os.PathLike[str], header: Mapping[str, Any]) -> None:
        self._path = Path(path) if str(path).endswith(".json") else Path(f"{path}.json")
        self._header = {**header, "writer": "kernfit"}
        self._entries: dict[str, Any] = self._read() if self._path.exists() else {}
        self.save()

    def _read(self) -> Any:  # noqa: ANN401
        try:
            stored = json.loads(self._path.read_text())
        except (OSError, ValueError):
            stored = None
        if not isinstance(stored, dict) or stored.get("writer") != "kernfit" or "cache" not in stored:
            raise InputError(
                f"cache: kernfit did not write {self._path}; name another file. "
                "'kernfit tune --replay' searches Kernel Tuner's caches"
            )
        for key in ("device_name", "mode", "kernel_name", "tune_params_keys"):
            if stored.get(key) != self._header[key]:
                raise InputError(
                    f"cache: {self._path} has the {key} {stored.get(key)}, not {self._header[key]}"
                )
        return stored["cache"]

    @staticmethod
    def _key(params: Params) -> str:
        return ",".join(map(str, params.values()))

    def find(self, params: Params, digest: str) -> float | None:
        """The time in milliseconds."""
        entry = self._entries.get(self._key(params), {})
        return float(entry["time"]) if entry.get("digest") == digest else None

    def add(self, params: Params, digest: str, time_ms: float) -> None:
        self._entries[self._key(params)] = {**params, "time": time_ms, "digest": digest}
        if time.monotonic() - self._saved > _SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        partial = self._path.with_name(f"{self._path.name}.{os.getpid()}")
        try:
            partial.write_text(json.dumps({**self._header, "cache": self._entries}, indent=1))
            partial.replace(self._path)
        except OSError as error:
            raise InputError(f"cache: cannot write {self._path}: {error.strerror}") from None
        self._saved = time.monotonic()
