"""PyTorch's ways to run a whole model. Each is made ready in a process of its own, and all at once."""

import fcntl
import functools
import multiprocessing
import os
import signal
import sys
import tarfile
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from export_models import IMAGE_SHAPE, has_batch_norm, random_model, stem_of
from graph_timing import capture, queued_us
from torch.fx.experimental.optimization import fuse

EAGER = "graph"


@dataclass(frozen=True)
class Case:
    name: str
    dtype: str
    batch: int

    def tensor(self, folder: Path, kind: str) -> torch.Tensor:
        return torch.from_numpy(np.load(f"{stem_of(folder, self.name, self.batch)}.{kind}.npy")).cuda()


@dataclass(frozen=True, order=True)
class PeerTime:
    us: float
    way: str
    error: float


def error_of(output: torch.Tensor, expected: torch.Tensor) -> float:
    return float((output.float() - expected).norm() / expected.norm())


_lock_depth: Counter[Path] = Counter()


@functools.cache
def _lock_file(lock: Path) -> int:
    return os.open(lock, os.O_CREAT | os.O_WRONLY, 0o600)


@contextmanager
def gpu_alone(lock: Path) -> Iterator[None]:
    """Keeps the other processes off the GPU, so that nobody's autotuning is disturbed."""
    # What inductor times may itself begin by tuning a kernel.
    file = _lock_file(lock)
    _lock_depth[lock] += 1
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
        torch.cuda.synchronize()
    finally:
        _lock_depth[lock] -= 1
        if _lock_depth[lock] == 0:
            fcntl.flock(file, fcntl.LOCK_UN)


def _compiled(model: torch.nn.Module, lock: Path) -> Callable[[torch.Tensor], torch.Tensor]:
    from torch._inductor import config
    from torch._inductor.runtime.benchmarking import benchmarker

    config.freezing = True
    benchmarker.benchmark_gpu = gpu_alone(lock)(benchmarker.benchmark_gpu)
    # The kernels of "max-autotune". They are captured like every other side's, which spares them the copy of
    # the input that its own graphs begin with.
    compiled: Callable[[torch.Tensor], torch.Tensor] = torch.compile(model, mode="max-autotune-no-cudagraphs")
    return compiled


def _serve(pipe: Connection, case: Case, way: str, folder: Path, cache: Path, lock: Path) -> None:
    """Says when it is ready, and gives its times when it is asked."""
    os.setpgrp()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(max(2, (os.cpu_count() or 1) // 2)))
    torch.set_num_threads(4)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    # Inductor cannot see into the single operator that attention is by default.
    torch.backends.mha.set_fastpath_enabled(way != "compile, attention traced")

    dtype = torch.float16 if case.dtype == "f16" else torch.float32
    model = random_model(case.name)
    model = (fuse(model) if has_batch_norm(model) else model).to(dtype).requires_grad_(False)
    image = torch.randn(case.batch, *IMAGE_SHAPE, dtype=dtype)
    # Inductor chooses its layouts itself. The first calls let cuDNN tune itself, for the compiled model too.
    layouts = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
    runs = {}
    with gpu_alone(lock):
        image = image.cuda()
        for name in layouts if way == "compile" else ["nhwc"]:
            runs[f"{EAGER}, {name}"] = placed = deepcopy(model).cuda().to(memory_format=layouts[name])
            with torch.inference_mode():
                placed(image)
    with torch.inference_mode():
        runs[way] = _compiled(placed, lock)
        runs[way](image)
        torch.cuda.synchronize()
        pipe.send(None)

        pipe.recv()
        image.copy_(case.tensor(folder, "input"))
        expected = case.tensor(folder, "expected")
        times = []
        for name, run in runs.items():
            error = error_of(run(image), expected)
            times.append(PeerTime(queued_us(capture(functools.partial(run, image)).replay), name, error))
        pipe.send(times)


def _without_triton(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Those are all the candidates' binaries. The winners' are in the cached graphs too."""
    return None if "triton" in Path(member.name).parts else member


class Peers:
    """Inductor's caches come from `archives`, and go back there however far it has got."""

    def __init__(self, cases: list[Case], folder: Path, archives: Path) -> None:
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._archives = archives
        self._children: list[tuple[Case, Any, Connection]] = []
        lock = Path(self._scratch.name) / "gpu"
        context = multiprocessing.get_context("spawn")
        for case in cases:
            caches, archive = self._places(case)
            if archive.exists():
                with tarfile.open(archive) as packed:
                    packed.extractall(caches, filter="data")
            ways = ["compile", "compile, attention traced"] if case.name.startswith("vit") else ["compile"]
            for number, way in enumerate(ways):
                ours, theirs = context.Pipe()
                child = context.Process(
                    target=_serve, args=(theirs, case, way, folder, caches / str(number), lock)
                )
                child.start()
                theirs.close()
                self._children.append((case, child, ours))

    def _places(self, case: Case) -> tuple[Path, Path]:
        name = f"{case.name}-{case.dtype}-b{case.batch}"
        return Path(self._scratch.name) / name, self._archives / f"{name}.tar.xz"

    def await_ready(self, deadline: float) -> list[Case]:
        """Ends the processes that are not ready by then, and gives their cases."""
        late = []
        for case, child, pipe in self._children:
            with suppress(EOFError):
                if pipe.poll(max(0, deadline - time.monotonic())):
                    pipe.recv()
                    continue
            _end(child)
            late.append(case)
        return late

    def times(self, wanted: Case) -> list[PeerTime]:
        found = []
        for case, _, pipe in self._children:
            if case == wanted:
                pipe.send(None)
                found += pipe.recv()
        return found

    def close(self) -> None:
        for _, child, _ in self._children:
            _end(child)
        self._archives.mkdir(parents=True, exist_ok=True)
        for caches, archive in {self._places(case) for case, _, _ in self._children}:
            if caches.exists():
                with tarfile.open(archive, "w:xz", preset=1) as packed:
                    packed.add(caches, ".", filter=_without_triton)
        self._scratch.cleanup()


def _end(child: Any) -> None:  # noqa: ANN401
    """With its compilers, which are in its process group."""
    if child.is_alive():
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
    child.join()
