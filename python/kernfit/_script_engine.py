"""The kernfit command as the engine of tune_kernel. interop/user_kernel/script_search.h has the messages."""

import json
import select
import socket
import struct
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kernfit._command import environment, relay, words_of
from kernfit._errors import Error, error_of
from kernfit._install import installed
from kernfit._progress import Progress

_HEADER = struct.Struct("<4sII")

# The engine blames the keys of a T1 file, which the caller has never seen.
_ARGUMENT_OF_KEY = {
    "problem: ": "",
    "ConfigurationSpace.Conditions": "restrictions",
    "ConfigurationSpace.TuningParameters": "tune_params",
    "KernelSpecification.CompilerOptions": "compiler_options",
    "KernelSpecification.KernelName": "kernel_name",
    "KernelSpecification.KernelFile": "kernel_source",
    "KernelSpecification.Arguments": "arguments",
    "KernelSpecification.ReferenceArguments": "answer",
}


class Engine:
    """Leaving the `with` block ends it, and whatever it has under way."""

    def __init__(self, flags: Mapping[str, object], folder: Path, progress: Progress) -> None:
        command = [str(installed("bin/kernfit")), "--serve-script", *words_of(flags)]
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                # What a compile that is cut short leaves behind goes with the folder.
                env=environment() | {"TMPDIR": str(folder)},
            )
        self._reader = ThreadPoolExecutor(1)
        self._last_words = self._reader.submit(relay, self._process.stderr or (), progress)

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_exception: object) -> None:
        self._process.kill()
        self._socket.close()
        self._reader.shutdown()
        self._process.__exit__(None, None, None)

    def _failure(self) -> Error:
        status = self._process.wait()
        message = self._last_words.result() or f"kernfit ended with {status}"
        for key, argument in _ARGUMENT_OF_KEY.items():
            message = message.replace(key, argument)
        return error_of(status, message)

    def send(self, head: Mapping[str, object], payload: bytes = b"") -> None:
        text = json.dumps(head, allow_nan=False).encode()
        try:
            self._socket.sendall(_HEADER.pack(b"KFIT", len(text), len(payload)) + text + payload)
        except ConnectionError:
            raise self._failure() from None

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            try:
                count = self._socket.recv_into(rest)
            except ConnectionError:
                count = 0
            if count == 0:
                raise self._failure()
            rest = rest[count:]
        return data

    def has_message(self, wait_s: float) -> bool:
        watched = select.poll()
        watched.register(self._socket, select.POLLIN)
        return bool(watched.poll(wait_s * 1000))

    def receive(self) -> tuple[dict[str, Any], bytearray]:
        _, head, payload = _HEADER.unpack(self._read(_HEADER.size))
        return json.loads(self._read(head)), self._read(payload)
