"""One bundle at many sizes must agree with ONNX Runtime at each."""

import contextlib
import sqlite3

import kernfit
import numpy as np
import onnx
import onnxruntime
import small_models
from small_models import Builder
from text_models import OnTextModels


def open_axes(path, *symbols):
    model = onnx.load(path)
    for dim, symbol in zip(model.graph.input[0].type.tensor_type.shape.dim, symbols, strict=False):
        dim.dim_param = symbol
    onnx.save(model, path)


def masked_transformer(path):
    """One block as PyTorch exports it, with its shapes computed, and a mean over the tokens."""
    b = Builder((1,))
    sizes = b.op("Shape", "ids")
    length = b.op("Slice", sizes, b.ints(1), b.ints(2))
    x = b.op(
        "Add", b.op("Gather", b.normal(50, 32), "ids"), b.op("Slice", b.normal(64, 32), b.ints(0), length)
    )
    x = b.op("LayerNormalization", x, b.normal(32), b.normal(32))
    keep = b.op("Cast", "mask", to=onnx.TensorProto.FLOAT)
    bias = b.op("Mul", b.op("Sub", b.constant(1), b.op("Unsqueeze", keep, b.ints(1, 2))), b.constant(-3.4e38))
    split = b.op("Concat", sizes, b.ints(2, -1), axis=0)
    q, k, v = (
        b.op("Transpose", b.op("Reshape", b.linear(x, 32, 32), split), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    weights = b.op("Softmax", b.op("Add", b.op("Div", b.op("MatMul", q, k), b.constant(8)), bias))
    rows = b.op("Reshape", b.op("Transpose", b.op("MatMul", weights, v), perm=[0, 2, 1, 3]), b.ints(-1, 32))
    y = b.op("Gemm", rows, b.normal(32, 32, scale=0.2), b.normal(32))
    x = b.op("Add", x, b.op("Reshape", y, b.op("Shape", x)))
    b.save(path, x, b.op("ReduceMean", x, axes=[1]), b.op("Gather", x, b.constant(-1, np.int64), axis=1))
    model = onnx.load(path)
    del model.graph.input[:]
    for name in ("ids", "mask"):
        axes = [f"{name}_batch", f"{name}_length"]
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, axes))
    onnx.save(model, path)


class Ranges(OnTextModels):
    def load(self, **flags):
        kernfit.build(self.model, self.bundle, target="h100", log=self.log, allow_untuned=True, **flags)
        self.oracle = onnxruntime.InferenceSession(self.model)
        return kernfit.Model(self.bundle, emulate=True)

    def assert_agrees(self, model, *inputs, limit=1e-4):
        names = [tensor.name for tensor in model.inputs]
        expected = self.oracle.run(None, dict(zip(names, inputs, strict=True)))
        for found, wanted in zip(model(*inputs), expected, strict=True):
            self.assertEqual(found.shape, wanted.shape)
            np.testing.assert_allclose(found, wanted, rtol=0, atol=limit * np.abs(wanted).max(initial=0))

    def sizes(self, most):
        return [1, most, *self.random.integers(2, most, 2)]

    def test_a_cnn_takes_the_kernels_of_the_sizes_in_its_log(self):
        small_models.classifier(self.model)
        open_axes(self.model, "n")
        kernfit.tune(self.model, batch="1..9", dtype="f16", target="h100", log=self.log, trials=1)
        with contextlib.closing(sqlite3.connect(self.log)) as log, log:
            # So small a model is predicted to take as long at every batch.
            log.execute(
                "UPDATE trials SET time_us = time_us / 2 WHERE context IN "
                "(SELECT id FROM contexts WHERE workload GLOB '*:n=[23],*')"
            )
        model = self.load(batch="1..9", dtype="f16")
        for batch in self.sizes(9):
            self.assert_agrees(model, self.normal(batch, 3, 20, 20), limit=1e-2)
        described = kernfit.inspect(self.bundle)
        self.assertEqual((described["format"], described["outputs"][0]["sizes"]), (4, ["batch", "10"]))
        self.assertGreater(max(len(layer.get("kernels_for", [])) for layer in described["layers"]), 1)
        self.assert_agrees(model.new_context(), self.normal(3, 3, 20, 20), limit=1e-2)
        with self.assertRaisesRegex(kernfit.InputError, r"'image' must .*\[1\.\.9, 3, 20, 20\].*\[10, 3,"):
            model(self.normal(10, 3, 20, 20))

    def test_a_masked_transformer(self):
        masked_transformer(self.model)
        model = self.load(shape={"ids": "1..4x1..40", "mask": "1..4x1..40"}, dtype="f16")
        self.assertIn(
            "attention", [layer["workload"][:9] for layer in kernfit.inspect(self.bundle)["layers"]]
        )
        for batch, length in [*zip(self.sizes(4), self.sizes(40), strict=True), (4, 1), (1, 40)]:
            mask = (np.arange(length) < self.random.integers(1, length + 1, (batch, 1))).astype(np.int64)
            self.assert_agrees(model, self.random.integers(0, 50, (batch, length)), mask, limit=1e-2)
        with self.assertRaisesRegex(kernfit.InputError, "disagree on .*: it is 5 in 'ids', and 6 on axis 1"):
            model(np.zeros((2, 5), np.int64), np.ones((2, 6), np.int64))

    def test_a_detector_with_nms_that_was_exported_for_one_image(self):
        small_models.detector(self.model)
        kernfit.build(self.model, self.bundle, batch="1..5", target="h100", allow_untuned=True)
        model = kernfit.Model(self.bundle, emulate=True)
        oracle = onnxruntime.InferenceSession(self.model)
        for batch in self.sizes(5):
            images = self.normal(batch, 3, 32, 32)
            boxes, _, kept, _ = model(images)
            each = [oracle.run(None, {"image": image[None]}) for image in images]
            np.testing.assert_allclose(boxes, np.concatenate([one[0] for one in each]), rtol=1e-3, atol=0.05)
            np.testing.assert_array_equal(
                kept, np.concatenate([one[2] + [i, 0, 0] for i, one in enumerate(each)])
            )

    def test_products_over_a_range_see_zeros_past_it(self):
        self.save(
            """g (float[b,s,4] x) => (float[] y) {
              t = Transpose<perm=[0,2,1]>(x) s = MatMul(x, t) p = LogSoftmax(s) y = MatMul(p, x) }"""
        )
        model = self.load(shape={"x": "1..3x1..7x4"})
        for batch, length in [(3, 7), (2, 3), (1, 1)]:
            self.assert_agrees(model, self.normal(batch, length, 4))

    def test_reductions_over_two_ranges(self):
        bodies = [
            "m = ReduceMean<axes=[0,2,3]>(x) y = Add(x, m)",
            "n = Abs(x) y = ReduceMin(n)",
            "y = ReduceLogSumExp<axes=[0,3], keepdims=0>(x)",
            "y = Softmax<axis=1>(x)",
            "q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero)",
        ]
        for body in bodies:
            with self.subTest(body):
                self.save(f"g (float[b,s,3,t] x) => (float[] y) {{ {body} }}", opset=11)
                model = self.load(shape={"x": "1..4x1..6x3x1..9"})
                # The largest run comes first, and leaves values where the others have none.
                for batch, rows, columns in [(4, 6, 9), (3, 2, 5), (1, 6, 1), (2, 1, 9), (1, 1, 1)]:
                    self.assert_agrees(model, rows * self.normal(batch, rows, 3, columns))

    def test_a_reduction_over_two_sizes_that_depend_on_the_data(self):
        self.save(
            """g (float[5,7] x, bool[5] rows, bool[7] columns) => (float[] y) {
              a = Compress<axis=0>(x, rows) b = Compress<axis=1>(a, columns) y = ReduceSum(b) }"""
        )
        model = self.load()
        for rows, columns in [(5, 7), (3, 2), (2, 0), (0, 4)]:
            chosen = self.random.permutation(5) < rows, self.random.permutation(7) < columns
            self.assert_agrees(model, self.normal(5, 7), *chosen)

    def test_other_shapes_share_the_weights(self):
        self.save("g (float[1,8,h,w] x) => (float[] y) { y = Mul(x, k) }", k=self.normal(8, 1, 1))
        model = self.load(shape={"x": "1x8x6x6"}, also_shape=["x=1x8x9x4"])
        for sides in [(9, 4), (6, 6)]:
            self.assert_agrees(model, self.normal(1, 8, *sides))
        self.assertEqual(kernfit.inspect(self.bundle)["weight_bytes"], 256)
        with self.assertRaisesRegex(kernfit.InputError, r"\[1, 8, 6, 6\] or \[1, 8, 9, 4\]"):
            model(self.normal(1, 8, 6, 4))

    def test_what_holds_for_some_sizes_only_is_refused(self):
        for body, shape, cause in [
            ("y = Conv(x, w)", "1x2x4..8", "--also-shape"),
            ("y = Squeeze(x)", "1..4x2x4", "where b is 1"),
            ("y = Reshape(x, fixed)", "1..4x2x4", "where b is 1"),
            ("y = Gather(x, third)", "1..4x2x4", "where b is 1"),
        ]:
            weights = {"w": self.normal(2, 2, 3), "fixed": [8, 4], "third": np.int64(2)}
            self.save(f"g (float[b,2,s] x) => (float[] y) {{ {body} }}", **weights)
            self.assertIn(cause, " ".join(kernfit.tasks(self.model, shape=f"x:{shape}")["blockers"]), body)
        self.assertIn("1..32", self.refusal("tasks", self.model, "--batch", "8..2"))
