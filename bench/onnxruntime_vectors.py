"""ONNX's node vectors through ONNX Runtime with the provider on.

    PYTHONPATH=python python bench/onnxruntime_vectors.py --time 45 --results results.jsonl

It exits with 1 if kernfit gives a wrong result or an error, or leaves a node of a model that `kernfit tasks`
calls buildable. With --results, a later run goes on where the time ended this one, and reports on both.
"""

import argparse
import collections
import ctypes
import json
import os
import random
import re
import sys
import time
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import kernfit
import kernfit.onnxruntime
import numpy as np
import onnx
import onnxruntime

VECTORS = Path(__file__).parents[1] / ".deps/oracle/onnx/backend/test/data/node"
FAULTS = ("WRONG", "FAILED", "UNCLAIMED")


def tensors_of(vector: Path, kind: str, declared: Any) -> list[Any]:  # noqa: ANN401
    files = (vector / f"test_data_set_0/{kind}_{i}.pb" for i in range(len(declared)))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def fed(array: Any, declared: Any) -> Any:  # noqa: ANN401
    """ONNX Runtime takes the types that NumPy lacks as bits."""
    kind = declared.type.tensor_type.elem_type
    if kind not in (onnx.TensorProto.BFLOAT16, onnx.TensorProto.FLOAT8E4M3FN):
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(f"u{array.itemsize}"), kind)


def difference(value: Any, expected: Any, declared: Any, name: str) -> str:  # noqa: ANN401
    if tuple(value.shape()) != expected.shape:
        return f"the shape is {value.shape()}, not {list(expected.shape)}"
    kind = declared.type.tensor_type.elem_type
    if value.element_type() != kind:
        return f"the type is {value.element_type()}, not {kind}"
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind)
    data = ctypes.string_at(value.data_ptr(), expected.nbytes) if expected.size else b""
    found, expected = np.frombuffer(data, dtype), expected.view(dtype).ravel()
    if dtype.kind in "biu":
        is_right = found == expected
        if name.startswith("test_qlinearmatmul") and dtype == np.int8:
            # These vectors wrap where the specification saturates.
            is_right |= (found == -128) & (expected > 0)
    else:
        # ONNX's own tolerance. Its vectors cut bf16 off where its specification rounds.
        relative = 2**-7 if kind == onnx.TensorProto.BFLOAT16 else 1e-3
        is_right = np.isclose(found.astype("d"), expected.astype("d"), relative, 1e-6, equal_nan=True)
    first = int(np.argmin(is_right)) if expected.size else 0
    return "" if is_right.all() else f"element {first} is {found[first]}, not {expected[first]}"


def first_difference(session: Any, vector: Path) -> str:  # noqa: ANN401
    graph = onnx.load(vector / "model.onnx").graph
    inputs = zip(graph.input, tensors_of(vector, "input", graph.input), strict=True)
    feeds = {declared.name: fed(array, declared) for declared, array in inputs}
    outputs = zip(
        session.run_with_ort_values(None, feeds),
        tensors_of(vector, "output", graph.output),
        graph.output,
        strict=True,
    )
    return next(filter(None, (difference(*output, vector.name) for output in outputs)), "")


def options() -> Any:  # noqa: ANN401
    chosen = onnxruntime.SessionOptions()
    chosen.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    chosen.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    chosen.intra_op_num_threads = 1
    return chosen


def is_buildable(model: Path) -> bool:
    try:
        return bool(kernfit.tasks(model)["buildable"])
    except kernfit.InputError:
        return False


def loads_on_cpu(model: Path) -> bool:
    try:
        onnxruntime.InferenceSession(model, options(), ["CPUExecutionProvider"])
    except Exception:
        return False
    return True


def has_plain_tensors(model: Path) -> bool:
    """Whether first_difference can feed and read it. Strings, sequences and packed types are the CPU's."""
    graph = onnx.load(model).graph
    kinds = {each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)}
    return kinds <= {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16, 17}


def judge(vector: Path, flags: dict[str, Any]) -> tuple[str, str]:
    """A verdict, and its cause."""
    model = vector / "model.onnx"
    try:
        session = kernfit.onnxruntime.session(model, options(), allow_untuned=True, **flags)
    except Exception as error:
        if "kernfit: " in str(error) or loads_on_cpu(model):
            return "FAILED", str(error)
        lacks_kernel = re.search("NOT_IMPLEMENTED|is not set", str(error)) and is_buildable(model)
        return "UNCLAIMED" if lacks_kernel else "refused by ONNX Runtime", str(error)
    parts = session.get_provider_graph_assignment_info()
    left = [
        node.op_type
        for part in parts
        if part.ep_name != kernfit.onnxruntime.PROVIDER
        for node in part.get_nodes()
    ]
    is_claimed = any(part.ep_name == kernfit.onnxruntime.PROVIDER for part in parts)
    if is_claimed and has_plain_tensors(model):
        try:
            if wrong := first_difference(session, vector):
                return "WRONG", wrong
        except Exception as error:
            return "FAILED", str(error)
    if left and is_buildable(model):
        return "UNCLAIMED", " ".join(left)
    if not is_claimed:
        return "left to the CPU", ""
    if not has_plain_tensors(model):
        return "split, and not compared", ""
    return "right, split" if left else "right, all in kernfit", ""


def start_worker(hides_gpu: bool) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    if hides_gpu:
        # The driver reads the variable once, so only the commands that the provider starts lose the GPU.
        ctypes.CDLL("libcuda.so.1").cuInit(0)
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def judge_all(vectors: list[Path], arguments: argparse.Namespace, results: dict[str, Any]) -> None:
    deadline = time.monotonic() + arguments.time
    running: dict[Future[tuple[str, str]], Path] = {}
    flags = {"emulate": arguments.emulate, "target": arguments.target}
    hides_gpu = bool(arguments.target) and not arguments.emulate
    with ProcessPoolExecutor(arguments.jobs, initializer=start_worker, initargs=(hides_gpu,)) as pool:
        while True:
            while vectors and len(running) < arguments.jobs and time.monotonic() < deadline:
                running[pool.submit(judge, vectors[-1], flags)] = vectors[-1]
                vectors.pop()
            if not running:
                return
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                if isinstance(done.exception(), BrokenProcessPool):
                    sys.exit(f"a process crashed in one of {[each.name for each in running.values()]}")
                name = running.pop(done).name
                results[name] = done.result()
                if arguments.results:
                    with arguments.results.open("a") as file:
                        print(json.dumps([name, results[name]]), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vectors", nargs="?", type=Path, default=VECTORS, help="a folder with one for each")
    parser.add_argument("--match", default="", metavar="REGEX", help="only the vectors with such names")
    parser.add_argument("--time", type=float, default=45, help="start no vector after this many seconds")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--results", type=Path, help="a file of JSON lines to add to")
    parser.add_argument("--emulate", action="store_true")
    parser.add_argument("--target", help="the GPU's board, which saves each build from opening the GPU")
    arguments = parser.parse_args()
    has_results = arguments.results and arguments.results.exists()
    results = dict(map(json.loads, arguments.results.read_text().splitlines())) if has_results else {}
    vectors = [each for each in sorted(arguments.vectors.iterdir()) if re.search(arguments.match, each.name)]
    vectors = [each for each in vectors if each.name not in results]
    # A run that is cut short is then a fair sample.
    random.Random(0).shuffle(vectors)
    judge_all(vectors, arguments, results)
    for name, (verdict, cause) in sorted(results.items()):
        if verdict in FAULTS:
            print(f"{verdict} {name}: {cause[:300]}")
    counts = collections.Counter(verdict for verdict, _ in results.values())
    print("Emulated:" if arguments.emulate else "On the GPU:", f"ONNX Runtime {onnxruntime.__version__}")
    for verdict, count in [*counts.most_common(), ("not reached", len(vectors))]:
        print(f"{count:6} {verdict}")
    sys.exit(any(counts[fault] for fault in FAULTS))


if __name__ == "__main__":
    main()
