"""Small models of the families that kernfit deploys, with random weights."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Builder:
    def __init__(self, shape):
        self.random = np.random.default_rng(0)
        self.nodes, self.weights = [], []
        self.image = self.random.standard_normal(shape).astype(np.float32)

    def constant(self, value, dtype=np.float32):
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def normal(self, *shape, scale=1.0):
        return self.constant(self.random.standard_normal(shape) * scale)

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def conv(self, x, c, k, r=1, groups=1, stride=1):
        weight = self.normal(k, c // groups, r, r, scale=(2 * groups / (c * r * r)) ** 0.5)
        return self.op(
            "Conv",
            x,
            weight,
            self.normal(k, scale=0.1),
            pads=[r // 2] * 4,
            group=groups,
            strides=[stride] * 2,
        )

    def batch_norm(self, x, c):
        positive = [self.constant(self.random.uniform(0.5, 2, c)) for _ in range(2)]
        return self.op("BatchNormalization", x, positive[0], self.normal(c), self.normal(c), positive[1])

    def silu(self, x):
        return self.op("Mul", x, self.op("Sigmoid", x))

    def linear(self, x, k, n):
        return self.op(
            "Add", self.op("MatMul", x, self.normal(k, n, scale=k**-0.5)), self.normal(n, scale=0.1)
        )

    def save(self, path, *outputs, opset=17):
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, self.image.shape)
        graph = helper.make_graph(
            self.nodes,
            "model",
            [image],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            self.weights,
        )
        onnx.save(
            helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), path
        )
        return self.image


def classifier(path):
    """A stem, a residual block with a depthwise layer and a gate, and a head."""
    b = Builder((2, 3, 20, 20))
    x = b.op("Relu", b.batch_norm(b.conv("image", 3, 16, 3, stride=2), 16))
    x = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = b.op("Clip", b.conv(x, 16, 16, 3, groups=16), b.constant(0), b.constant(6))
    y = b.op("Mul", y, b.op("HardSigmoid", b.op("GlobalAveragePool", y)))
    y = b.op("Sub", b.normal(16, 1, 1), b.op("Div", b.conv(y, 16, 16), b.constant(3)))
    x = b.op("Flatten", b.op("ReduceMean", b.op("Relu", b.op("Add", y, x)), axes=[2, 3]))
    return b.save(path, b.op("Gemm", x, b.normal(10, 16), b.normal(10), transB=1, alpha=0.5, beta=2.0))


def detector(path):
    """YOLO's style: SiLU, split, concat, upsampling, box decoding and NMS, then the kept boxes."""
    b = Builder((1, 3, 32, 32))
    fine = b.silu(b.conv("image", 3, 16, 3, stride=2))
    left, right = b.op("Split", b.silu(b.conv(fine, 16, 16, 3, stride=2)), outputs=2, axis=1)
    coarse = b.op("Concat", left, right, b.op("Add", right, b.silu(b.conv(right, 8, 8, 3))), axis=1)
    doubled = b.op(
        "Resize",
        coarse,
        "",
        b.constant([1, 1, 2, 2]),
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    head = b.op("Reshape", b.conv(b.op("Concat", doubled, fine, axis=1), 40, 7), b.ints(1, 7, -1))
    shifts, sides, scores = b.op("Split", b.op("Sigmoid", head), b.ints(2, 2, 3), outputs=3, axis=1)
    centres = b.op(
        "Mul", b.op("Add", shifts, b.constant(np.indices((16, 16)).reshape(1, 2, -1))), b.constant(300)
    )
    boxes = b.op(
        "Transpose",
        b.op("Concat", centres, b.op("Mul", b.op("Pow", sides, b.constant(2)), b.constant(4000)), axis=1),
        perm=[0, 2, 1],
    )
    kept = b.op(
        "NonMaxSuppression",
        boxes,
        scores,
        b.ints(20),
        b.constant([0.3]),
        b.constant([0.7]),
        center_point_box=1,
    )
    which = b.op("Gather", kept, b.constant(2, np.int64), axis=1)
    return b.save(path, boxes, scores, kept, b.op("Gather", boxes, which, axis=1))


def transformer(path):
    """One block as old exporters write it, with layer norm, attention and GELU spelt out."""
    b = Builder((2, 3, 16, 16))
    patches = b.op("Conv", "image", b.normal(32, 3, 4, 4, scale=0.15), strides=[4, 4])
    x = b.op(
        "Concat",
        b.op("Expand", b.normal(1, 1, 32), b.ints(2, 1, 1)),
        b.op("Transpose", b.op("Reshape", patches, b.ints(2, 32, 16)), perm=[0, 2, 1]),
        axis=1,
    )
    centred = b.op("Sub", x, b.op("ReduceMean", x, axes=[-1]))
    variance = b.op("ReduceMean", b.op("Pow", centred, b.constant(2)), axes=[-1])
    y = b.op("Div", centred, b.op("Sqrt", b.op("Add", variance, b.constant(1e-6))))
    y = b.op("Add", b.op("Mul", y, b.normal(32)), b.normal(32))
    thirds = b.op(
        "Transpose", b.op("Reshape", b.linear(y, 32, 96), b.ints(2, 17, 3, 2, 16)), perm=[2, 0, 3, 1, 4]
    )
    q, k, v = (b.op("Gather", thirds, b.constant(i, np.int64)) for i in range(3))
    scores = b.op("Div", b.op("MatMul", q, b.op("Transpose", k, perm=[0, 1, 3, 2])), b.constant(4))
    y = b.op("Transpose", b.op("MatMul", b.op("Softmax", scores), v), perm=[0, 2, 1, 3])
    x = b.op("Add", x, b.linear(b.op("Reshape", y, b.ints(2, 17, 32)), 32, 32))
    y = b.linear(x, 32, 48)
    y = b.op(
        "Mul",
        b.op("Mul", y, b.op("Add", b.op("Erf", b.op("Div", y, b.constant(2**0.5))), b.constant(1))),
        b.constant(0.5),
    )
    return b.save(path, b.op("Gather", y, b.constant(0, np.int64), axis=1))


def sequence_first(path):
    """PyTorch's MultiheadAttention, which swaps batch and sequence before it and after it."""
    batch, length, heads, depth = 3, 5, 2, 8
    width = heads * depth
    b = Builder((batch, length, width))

    def norm(x):
        return b.op("LayerNormalization", x, b.normal(width), b.normal(width))

    def split_heads(thirds, i):
        merged = b.op("Reshape", b.op("Gather", thirds, b.constant(i, np.int64)), b.ints(length, -1, depth))
        return b.op("Reshape", b.op("Transpose", merged, perm=[1, 0, 2]), b.ints(batch, heads, length, depth))

    x = norm("image")
    y = b.linear(norm(b.op("Transpose", x, perm=[1, 0, 2])), width, 3 * width)
    thirds = b.op("Transpose", b.op("Reshape", y, b.ints(length, batch, 3, width)), perm=[2, 0, 1, 3])
    q, k, v = (split_heads(thirds, i) for i in range(3))
    scores = b.op("Div", b.op("MatMul", q, b.op("Transpose", k, perm=[0, 1, 3, 2])), b.constant(4))
    y = b.op("Transpose", b.op("MatMul", b.op("Softmax", scores), v), perm=[2, 0, 1, 3])
    y = b.op("Reshape", y, b.ints(length * batch, width))
    for _ in range(2):
        y = b.op("Gemm", y, b.normal(width, width, scale=0.25), b.normal(width), transB=1)
    y = b.op("Transpose", b.op("Reshape", y, b.ints(length, batch, width)), perm=[1, 0, 2])
    return b.save(path, b.op("Add", y, x))


def sliced_output(path):
    """One layer reads the middle of what another gives as an output."""
    b = Builder((3, 8))
    whole = b.op("Softmax", "image")
    return b.save(path, whole, b.op("Softmax", b.op("Gather", whole, b.ints(1))))


def long_rows(path):
    """Reductions and a top-K that take several rounds, with ties."""
    b = Builder((2, 3000))
    coarse = b.op("Round", b.op("Mul", "image", b.constant(20)))
    best = b.op("TopK", coarse, b.ints(70), outputs=2)
    return b.save(
        path,
        *best,
        b.op("ArgMin", coarse, axis=1),
        b.op("ReduceL2", "image", axes=[1]),
        b.op("LogSoftmax", "image"),
    )
