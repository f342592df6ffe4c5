"""Makes this folder's models, and has a release tune and build them. README.md says how to run it."""

import json
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

ANY = "any"


class Model:
    """A graph with random weights. `families` names the family that is to win each task, in order."""

    def __init__(self, name, dtype, **inputs):
        self.name, self.dtype, self.inputs = name, dtype, inputs
        self.random = np.random.default_rng(0)
        self.nodes, self.weights, self.families = [], [], []

    def constant(self, value, dtype=None):
        array = np.asarray(value, dtype or self.dtype)
        self.weights.append(numpy_helper.from_array(array, f"c{len(self.weights)}"))
        return self.weights[-1].name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def normal(self, *shape, scale=1.0, mean=0.0):
        return self.constant(self.random.normal(mean, scale, shape))

    def op(self, kind, *inputs, family=None, **attributes):
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.families += [family] if family else []
        return name

    def cast(self, x, dtype):
        """The weights that follow have this type too."""
        self.dtype = dtype
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def conv(self, x, c, k, r, family=None, stride=1, group=1):
        weight = self.normal(k, c // group, r, r, scale=(1.5 * group / (c * r * r)) ** 0.5)
        window = {"pads": [r // 2] * 4, "strides": [stride] * 2, "group": group}
        return self.op("Conv", x, weight, self.normal(k, scale=0.2), family=family, **window)

    def conv_transpose(self, x, c, k, family):
        weights = self.normal(c, k, 2, 2, scale=c**-0.5), self.normal(k, scale=0.2)
        return self.op("ConvTranspose", x, *weights, strides=[2, 2], family=family)

    def batch_norm(self, x, c):
        scale, variance = (self.constant(self.random.uniform(0.7, 1.4, c)) for _ in range(2))
        bias, mean = (self.normal(c, scale=0.3) for _ in range(2))
        return self.op("BatchNormalization", x, scale, bias, mean, variance)

    def linear(self, x, k, n, family=None):
        product = self.op("MatMul", x, self.normal(k, n, scale=k**-0.5), family=family)
        return self.op("Add", product, self.normal(n, scale=0.2))

    def layer_norm(self, x, n, family=None):
        return self.op(
            "LayerNormalization",
            x,
            self.normal(n, scale=0.2, mean=1),
            self.normal(n, scale=0.2),
            family=family,
        )

    def attention(self, q, k, v, family, mask=None):
        """One task, or three with a mask. The scale is large, so that each query attends to other keys."""
        scores = self.op("MatMul", q, self.op("Transpose", k, perm=[0, 1, 3, 2]), family=family)
        scores = self.op("Div", scores, self.constant(2))
        if not mask:
            return self.op("MatMul", self.op("Softmax", scores), v)
        return self.op(
            "MatMul", self.op("Softmax", self.op("Add", scores, mask), family=ANY), v, family=family
        )

    def fused_attention(self, qkv, family):
        """Two heads of depth 16, on 16 tokens."""
        split = self.op("Reshape", qkv, self.ints(1, 16, 3, 2, 16))
        thirds = self.op("Transpose", split, perm=[2, 0, 3, 1, 4])
        q, k, v = (self.op("Gather", thirds, self.constant(i, np.int64)) for i in range(3))
        heads = self.op("Transpose", self.attention(q, k, v, family), perm=[0, 2, 1, 3])
        return self.op("Reshape", heads, self.ints(1, 16, 32))

    def tokens(self, image, c):
        return self.op("Transpose", self.op("Reshape", image, self.ints(1, c, -1)), perm=[0, 2, 1])

    def save(self, *outputs):
        """Writes the model, its inputs, and the outputs that ONNX Runtime computes."""
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.inputs.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, self.name, inputs, results, self.weights)
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
        onnx.save(model, f"{self.name}.onnx")
        expected = onnxruntime.InferenceSession(f"{self.name}.onnx").run(None, self.inputs)
        for role, arrays in (("inputs", self.inputs.items()), ("expected", enumerate(expected))):
            folder = Path("tensors", self.name, role)
            folder.mkdir(parents=True)
            for name, array in arrays:
                np.save(folder / f"{name}.npy", array)
        return self


def noise(*shape, dtype=np.float16):
    return np.random.default_rng(1).standard_normal(shape).astype(dtype)


def cnn():
    """Its body is f16. Its head is f32, so that the log has a winner with transformed weights."""
    m = Model("cnn", np.float16, image=noise(2, 3, 16, 16))
    x = m.op("Relu", m.batch_norm(m.conv("image", 3, 16, 3, "stem"), 16))
    x = m.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, family=ANY)
    y = m.batch_norm(m.conv(x, 16, 16, 3, "depthwise", group=16), 16)
    y = m.op("Clip", y, m.constant(0), m.constant(6))
    x = m.op("HardSwish", m.op("Add", m.batch_norm(m.conv(y, 16, 16, 1, "mma"), 16), x))
    x = m.batch_norm(m.conv(x, 16, 24, 3, "wgmma", stride=2), 24)
    x = m.cast(m.op("Mul", x, m.op("Sigmoid", x)), np.float32)
    features = m.op("LeakyRelu", m.conv(x, 24, 16, 3, "winograd"), alpha=0.1)
    x = m.op("Flatten", m.op("GlobalAveragePool", features, family=ANY))
    return m.save(features, m.op("Gemm", x, m.normal(10, 16, scale=0.25), m.normal(10), transB=1, family=ANY))


def transformer():
    """One block of BERT's kind, on sequences padded from 9 and 5 tokens. A repeated task gets no family."""
    ids = np.random.default_rng(1).integers(0, 20, (2, 12))
    m = Model("transformer", np.float32, ids=ids, mask=(np.arange(12) < [[9], [5]]).astype(np.int64))
    padding = m.op("Sub", m.constant(1), m.op("Cast", "mask", to=TensorProto.FLOAT))
    mask = m.op("Unsqueeze", m.op("Mul", padding, m.constant(-10000)), m.ints(1, 2))
    x = m.layer_norm(m.op("Add", m.op("Gather", m.normal(20, 32), "ids"), m.normal(12, 32)), 32, ANY)
    q, k, v = (
        m.op(
            "Transpose", m.op("Reshape", m.linear(x, 32, 32, family), m.ints(2, 12, 2, 16)), perm=[0, 2, 1, 3]
        )
        for family in (ANY, None, None)
    )
    y = m.op("Transpose", m.attention(q, k, v, ANY, mask), perm=[0, 2, 1, 3])
    x = m.layer_norm(m.op("Add", m.linear(m.op("Reshape", y, m.ints(2, 12, 32)), 32, 32, ANY), x), 32)
    y = m.op("Gelu", m.linear(x, 32, 32, "wgmma"))
    return m.save(m.layer_norm(m.op("Add", m.linear(y, 32, 32), x), 32))


def families_1():
    """A layer for each family that takes no tensor map."""
    random = np.random.default_rng(2)
    corners = random.uniform(0, 20, (1, 48, 2))
    boxes = np.concatenate([corners, corners + random.uniform(8, 16, (1, 48, 2))], 2).astype(np.float32)
    scores = random.uniform(0, 1, (1, 2, 48)).astype(np.float32)
    image, tokens = noise(1, 4, 16, 16), noise(1, 16, 32, dtype=np.float32)
    m = Model("families-1", np.float16, image=image, tokens=tokens, boxes=boxes, scores=scores)
    x = m.op("Relu", m.conv("image", 4, 8, 3, "stem"))
    x = m.op("HardSwish", m.conv(x, 8, 16, 3, "strip", stride=2))
    x = m.op("Relu", m.op("Add", m.conv(x, 16, 16, 3, "mma"), x))
    x = m.op("Tanh", m.conv(x, 16, 16, 3, "mma_cluster", stride=2))
    x = m.cast(m.conv_transpose(x, 16, 16, "mma"), np.float32)
    x = m.op("LeakyRelu", m.conv(x, 16, 16, 3, "winograd"), alpha=0.2)
    x = m.op("Clip", m.conv(x, 16, 16, 3, "depthwise", group=16), m.constant(0), m.constant(6))
    x = m.op("Gelu", m.conv(x, 16, 16, 3, "simt_cluster", stride=2), approximate="tanh")
    x = m.conv_transpose(m.conv(x, 16, 16, 1, "simt"), 16, 16, "simt")
    pooled = m.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2], family=ANY)
    x = m.linear(m.layer_norm("tokens", 32, ANY), 32, 64, "simt")
    attended = m.fused_attention(m.linear(x, 64, 96, "simt_cluster"), "simt")
    x = m.linear(m.cast("tokens", np.float16), 32, 128, "mma")
    x = m.fused_attention(m.linear(x, 128, 96, "mma_cluster"), "mma")
    probabilities = m.op("Softmax", x, family=ANY)
    kept = [
        m.op("NonMaxSuppression", "boxes", "scores", m.ints(20), m.constant([iou], np.float32), family=family)
        for iou, family in ((0.2, "scan"), (0.4, "mask"))
    ]
    return m.save(pooled, attended, probabilities, *kept)


def families_2():
    """A layer for each family that takes tensor maps."""
    m = Model("families-2", np.float16, image=noise(1, 16, 8, 8))
    x = m.op("Relu", m.op("Add", m.conv("image", 16, 16, 3, "wgmma_patch"), "image"))
    x = m.op("Gelu", m.conv(x, 16, 32, 3, "wgmma", stride=2))
    return m.save(m.fused_attention(m.linear(m.tokens(x, 32), 32, 96, "wgmma"), "wgmma"))


def kernfit(*words):
    print("kernfit", *words, flush=True)
    return subprocess.run([sys.argv[1], *words], check=True, stdout=subprocess.PIPE, text=True).stdout


def tune(model, log, *flags):
    workloads = defaultdict(list)
    tasks = json.loads(kernfit("tasks", f"{model.name}.onnx", "--json", *flags))["tasks"]
    for task, family in zip(tasks, model.families, strict=True):
        workloads[family].append(task["workload"])

    def tune_family(family):
        only = [] if family == ANY else ["--family", family]
        kernfit("tune", *workloads[family], "--log", log, "--trials", "4", *only)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(tune_family, workloads))


def main():
    tune(cnn(), "log-1-models.db")
    tune(transformer(), "log-1-models.db", "--dtype", "f16")
    kernfit("log", "prune", "--keep", "3", "--log", "log-1-models.db")
    kernfit("log", "export", "log-1-models.jsonl", "--log", "log-1-models.db")
    for version, model in ((1, families_1()), (2, families_2())):
        tune(model, f"{model.name}.db")
        kernfit(
            "build", f"{model.name}.onnx", "--log", f"{model.name}.db", "-o", f"bundle-{version}-families.kfb"
        )


if __name__ == "__main__":
    main()
