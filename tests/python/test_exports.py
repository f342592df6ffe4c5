"""The forms that exporters write must agree with ONNX Runtime, in the emulator."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from text_models import OnTextModels

DETECTOR = """
g (float[200, 4] boxes, float[200, 2] scores) => (float[?, 4] found, float[12] padded) {
    best = ReduceMax <axes = [1], keepdims = 0> (scores)
    above = Greater(best, threshold)
    places = NonZero(above)
    rows = Transpose(places)
    some_boxes = GatherND(boxes, rows)
    some_scores = Compress <axis = 0> (best, above)
    count = Size(some_scores)
    is_empty = Equal(count, zero)
    kept = If(is_empty) <
        then_branch = t () => (int64[?] none) { none = Identity(nothing) },
        else_branch = e () => (int64[?] chosen) {
            batched_boxes = Unsqueeze(some_boxes, zeros)
            batched_scores = Unsqueeze(some_scores, zero_one)
            triples = NonMaxSuppression(batched_boxes, batched_scores, all, iou)
            column = Gather <axis = 1> (triples, two)
            chosen = Slice(column, zeros, twelve)
        }>
    found = Gather(some_boxes, kept)
    kept_scores = Gather(some_scores, kept)
    size = Size(kept)
    counting = Range(zero, size, one)
    targets = Unsqueeze(counting, ones)
    padded = ScatterND(blank, targets, kept_scores)
}"""


class Detectors(OnTextModels):
    def save_detector(self):
        whole = {"zero": 0, "one": 1, "two": 2, "zeros": [0], "ones": [1], "zero_one": [0, 1], "twelve": [12]}
        reals = {"threshold": np.float32(0.9), "iou": np.float32([0.4]), "blank": np.zeros(12, np.float32)}
        self.save(DETECTOR, **whole, **reals, all=[2**63 - 1], nothing=np.zeros(0, np.int64))

    def with_candidates(self, count):
        corners = self.random.uniform(0, 4, (200, 2))
        scores = self.random.uniform(0, 0.9, (200, 2))
        scores[self.random.permutation(200)[:count], 1] = self.random.uniform(0.91, 1, count)
        return {"boxes": np.float32(np.hstack([corners, corners + 2])), "scores": np.float32(scores)}

    def test_any_count_of_candidates(self):
        self.save_detector()
        self.kernfit("build", self.model, "-o", self.bundle, "--target", "jetson-nano", "--allow-untuned")
        kept = [
            len(self.assert_as_onnx_runtime(self.with_candidates(count), work=self.bundle)[0])
            for count in (0, 1, 9, 200)
        ]
        self.assertTrue(kept[:2] == [0, 1] and 1 < kept[2] < 9 and kept[3] == 12, kept)

    def test_a_capacity_that_is_exceeded_is_an_error(self):
        self.save_detector()
        flags = ["--target", "t4", "--allow-untuned", "--nms-boxes", 20]
        self.kernfit("build", self.model, "-o", self.bundle, *flags)
        described = self.kernfit("inspect", self.bundle, "--json")
        self.assertEqual((described["format"], described["outputs"][0]["open_axis"]), (3, 0))
        self.assert_as_onnx_runtime(self.with_candidates(20), work=self.bundle)
        np.savez("many.npz", **self.with_candidates(21))
        self.assertIn("--nms-boxes", self.refusal("run", self.bundle, "--emulate", "--input", "many.npz"))

    def test_top_k_of_a_count(self):
        text = """g (float[3000] x) => (float[?] best, int64[?] places) {
            above = Greater(x, threshold)
            some = Compress(x, above)
            size = Shape(some)
            k = Min(size, most)
            best, places = TopK(some, k)
        }"""
        self.save(text, threshold=np.float32(2), most=[50])
        for scale in (0.1, 0.8, 3):
            self.assert_as_onnx_runtime({"x": np.round(self.normal(3000) * scale, 1)})


ATTENTION = """
g (float[2, 4, 20, 16] q, float[2, {kv}, 20, 16] k, float[2, {kv}, 20, 16] v, bool[2, 1, 1, 20] valid)
        => (float[2, 4, 20, 16] y) {{
    padding = Where(valid, zero, lowest)
    {body}
}}"""
SPELT_OUT = """
    turned = Transpose <perm = [0, 1, 3, 2]> (k)
    products = MatMul(q, turned)
    scores = Mul(products, quarter)
    {masked}
    weights = Softmax(masked)
    is_nan = IsNaN(weights)
    guarded = Where(is_nan, zero, weights)
    y = MatMul(guarded, v)"""


class Attention(OnTextModels):
    def check(self, body, keys, kv=4, opset=17, lowest=-3.4028235e38):
        """The second sequence is all padding."""
        numbers = {"zero": np.float32(0), "quarter": np.float32(0.25), "lowest": np.float32(lowest)}
        masks = {"past": np.tri(20, dtype=bool), "bias": self.normal(1, 4, 20, 20)}
        self.save(ATTENTION.format(kv=kv, body=body), opset, **numbers, **masks)
        (workload,) = self.workloads()
        self.assertTrue(workload.startswith("attention:") and keys in workload, workload)
        inputs = {
            "q": self.normal(2, 4, 20, 16),
            "k": self.normal(2, kv, 20, 16),
            "v": self.normal(2, kv, 20, 16),
        }
        inputs["valid"] = np.arange(20) < np.reshape([13, 0], (2, 1, 1, 1))
        self.assert_as_onnx_runtime(inputs)
        self.assert_as_onnx_runtime(inputs, "--dtype", "f16", limit=5e-3)

    def test_padding(self):
        for lowest in (-3.4028235e38, -np.inf):
            self.check(
                SPELT_OUT.format(masked="masked = Add(scores, padding)"), "mask=padding", lowest=lowest
            )

    def test_causal(self):
        self.check(SPELT_OUT.format(masked="masked = Where(past, scores, lowest)"), "mask=causal")

    def test_bias(self):
        self.check(SPELT_OUT.format(masked="masked = Add(scores, bias)"), "mask=bias,bias=1x4")

    def test_the_operator_with_grouped_heads(self):
        self.check("y = Attention <is_causal = 1> (q, k, v)", "kv_heads=2,mask=causal", kv=2, opset=23)

    def test_a_window(self):
        text = """g (float[1, 1, 5, 1] x, float[1, 1, 5, 1] v) => (float[1, 1, 5, 1] y) {
            y = Attention <left_window_size = 1, right_window_size = 2> (x, x, v)
        }"""
        self.save(text, 25)
        values = np.arange(5, dtype=np.float32).reshape(1, 1, 5, 1)
        (means,) = self.outputs({"x": values * 0, "v": values})
        np.testing.assert_allclose(means.ravel(), [1, 1.5, 2.5, 3, 3.5], 1e-6)


class Operators(OnTextModels):
    def test_a_declared_shape_does_not_stand_in_for_a_parameter_that_a_run_gives(self):
        for body in ("Resize(x, , , p)", "Reshape(x, p)", "Expand(x, p)", "ConstantOfShape(p)", "Tile(x, p)"):
            self.save(f"g (float[1,4] x, int64[2] p) => (float[1,4] y) {{ y = {body} }}")
            (blocker,) = self.kernfit("tasks", self.model, "--json")["blockers"]
            self.assertIn("only known at run time", blocker, body)

    def test_a_size_that_a_run_gives_is_named_as_the_cause(self):
        for body in ("Range(p, p, p)", "ConstantOfShape(q)", "OneHot(q, p, q)", "Tile(q, q)"):
            self.save(f"g (int64 p, int64[2] q) => (int64[?] z) {{ y = {body} z = Neg(y) }}")
            (blocker,) = self.kernfit("tasks", self.model, "--json")["blockers"]
            self.assertIn("only known at run time", blocker, body)

    def test_a_sibling_is_read_before_the_scale_of_another(self):
        self.save(
            """g (float[10,16] x) => (float[] y) {
              a = MatMul(x, u) b = MatMul(x, v) p = Softmax(b) q = Div(a, two) y = Mul(p, q) }""",
            u=self.normal(16, 8),
            v=self.normal(16, 8),
            two=np.float32(2),
        )
        self.kernfit("build", self.model, "-o", "merged.kfb", "--target", "h100", "--allow-untuned")
        self.assertIn("n=16,k=16", self.kernfit("inspect", "merged.kfb"))
        self.assert_as_onnx_runtime({"x": self.normal(10, 16)}, work="merged.kfb")

    def test_a_batch_norm_in_training_mode_takes_the_statistics_of_its_input(self):
        text = """g (float[2, 3, 6, 6] x) => (float[2, 4, 4, 4] y) {
            standard, a, b = BatchNormalization <training_mode = 1> (rows, gain, bias, m, v)
            weights = Reshape(standard, shape)
            sums = Conv(x, weights)
            y, c, d = BatchNormalization <training_mode = 1> (sums, gain, bias, n, w)
        }"""
        vectors = {name: self.normal(4) ** 2 for name in ("gain", "bias", *"mvnw")}
        self.save(text, rows=self.normal(1, 4, 27), shape=[4, 3, 3, 3], **vectors)
        self.assert_as_onnx_runtime({"x": self.normal(2, 3, 6, 6)})

    def test_a_parameter_may_come_from_any_arithmetic_on_constants(self):
        text = """g (float[2, 3] x) => (float[?, ?] y) {
            clipped = Clip(given, zero)
            grown = Exp(clipped)
            pads = Cast <to = 7> (grown)
            y = Pad(x, pads)
        }"""
        self.save(text, given=np.float32([-1, 1, 0.2, 1.5]), zero=np.float32(0))
        self.assertEqual(self.assert_as_onnx_runtime({"x": self.normal(2, 3)})[0].shape, (4, 9))

    def test_those_of_onnx_runtimes_optimiser(self):
        text = """g (int32[2, 6] ids, int32[2, 6] mask)
                => (float[2, 6, 16] y, float[2, 6, 16] normed, float[2, 6, 6] products) {
            x, lengths = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", gain, bias, mask)
            a = com.microsoft.Attention <num_heads = 2> (x, qkv, qkv_bias, lengths)
            b = com.microsoft.SkipLayerNormalization(a, x, gain, bias, bias)
            c = com.microsoft.BiasGelu(b, bias)
            d = com.microsoft.FastGelu(c, bias)
            e = com.microsoft.QuickGelu(d)
            f = com.microsoft.Gelu(e)
            y = com.microsoft.MultiHeadAttention <num_heads = 2> (f, b, c, "", mask)
            summed = com.microsoft.SkipSimplifiedLayerNormalization(y, x, gain)
            normed = SimplifiedLayerNormalization(summed, gain)
            products = com.microsoft.FusedMatMul <alpha = 0.5, transB = 1> (y, x)
        }"""
        shapes = {"words": (9, 16), "places": (8, 16), "gain": (16,), "bias": (16,), "qkv_bias": (48,)}
        self.save(
            text, qkv=self.normal(16, 48) / 4, **{name: self.normal(*shape) for name, shape in shapes.items()}
        )
        mask = np.int32(np.arange(6) < [[6], [4]])
        self.assert_as_onnx_runtime({"ids": np.int32(self.random.integers(0, 9, (2, 6))), "mask": mask})

    def test_rules_newer_than_the_pinned_vectors(self):
        text = """g (float[1, 2, 2, 2] x, int32[3] n)
                => (float[1, 8, 1, 1] a, float[5] b, int32[3] c, float[1, 2, 2, 2] d, float[1, 2, 2, 2] e) {
            a = SpaceToDepth <blocksize = 2, mode = "CRD"> (x)
            flat = Reshape(x, any)
            b = Pad <mode = "wrap"> (flat, pads)
            c = BitShift <direction = "RIGHT"> (n, shifts)
            d = Gemm(x, matrix)
            tiny = Mul(x, small)
            grown = Expm1(tiny)
            e = Log1p(grown)
        }"""
        x, matrix = np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2), self.normal(2, 2)
        weights = {"any": [-1], "pads": [-5, 2], "shifts": np.int32([1, 40, -1]), "small": np.float32(1e-9)}
        self.save(text, 29, matrix=matrix, **weights)
        found = self.outputs({"x": x, "n": np.int32([-8, -8, 8])})
        for output, expected in zip(
            found, (x, [5, 6, 7, 5, 6], [-4, -1, 0], x @ matrix, x * 1e-9), strict=True
        ):
            np.testing.assert_allclose(output.ravel(), np.ravel(expected), 1e-5)


class Files(OnTextModels):
    def test_functions_sparse_constants_and_unsorted_nodes(self):
        model = self.save("""g (float[2, 3] x) => (float[2, 3] y) {
                y = local.Twice <slope = 0.25> (shifted)
                shifted = Add(x, sparse)
            }
            <domain: "local", opset_import: ["" : 17]>
            Twice <slope> (a) => (c) {
                b = LeakyRelu <alpha: float = @slope> (a)
                c = LeakyRelu <alpha: float = @slope> (b)
            }""")
        values, places = (
            numpy_helper.from_array(np.float32([5, -7]), "sparse"),
            numpy_helper.from_array(np.int64([1, 5])),
        )
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
        onnx.save(model, self.model)
        (found,) = self.outputs({"x": np.ones((2, 3), np.float32)})
        np.testing.assert_array_equal(found, [[1, 6, 1], [1, 1, -6 / 16]])

    def test_weights_in_a_hugging_face_cache(self):
        weights = self.normal(4, 4)
        model = self.save("g (float[2, 4] x) => (float[2, 4] y) { y = MatMul(x, w) }", w=weights)
        snapshot, blobs = Path("models--a--b/snapshots/1/onnx"), Path("models--a--b/blobs")
        snapshot.mkdir(parents=True)
        blobs.mkdir()
        onnx.save(model, snapshot / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
        for name, blob in (("m.onnx", "11"), ("m.data", "22")):
            (snapshot / name).rename(blobs / blob)
            (snapshot / name).symlink_to(f"../../../blobs/{blob}")
        x = self.normal(2, 4)
        np.testing.assert_allclose(
            self.outputs({"x": x}, work=snapshot / "m.onnx")[0], x @ weights, atol=1e-5
        )

        (blobs / "22").rename("elsewhere")
        (snapshot / "m.data").unlink()
        (snapshot / "m.data").symlink_to(self.folder / "elsewhere")
        self.assertIn("outside", self.refusal("run", snapshot / "m.onnx", "--emulate"))


class OtherSizes(OnTextModels):
    def test_a_fixed_model_follows_where_nothing_of_its_size_is_folded_in(self):
        text = "g (float[1, 3, 8, 8] x) => (float[1, 4, 6, 6] y) { y = Conv(x, w) }"
        weights, x = self.normal(4, 3, 3, 3), self.normal(2, 3, 5, 11)
        self.save(text, w=weights)
        (found,) = self.outputs({"x": x}, "--shape", "x=2x3x5x11")
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
        np.testing.assert_allclose(found, np.einsum("ncpqrs,kcrs->nkpq", windows, weights), atol=1e-4)

    def test_anchors_for_another_size_are_refused(self):
        text = """g (float[1, 2, 4, 6] x) => (float[1, 2, 24] y) {
            flat = Reshape(x, shape)
            y = Add(flat, anchors)
        }"""
        self.save(text, shape=[1, 2, -1], anchors=np.float32(np.indices((4, 6)).reshape(1, 2, 24)))
        found = self.kernfit("tasks", self.model, "--shape", "x=1x2x6x4", "--json")
        self.assertFalse(found["buildable"])
        self.assertIn("export", self.refusal("run", self.model, "--emulate", "--shape", "x=1x2x6x4"))

    def test_a_batch_that_is_folded_in_is_right_or_refused(self):
        text = """g (float[1, 3, 1, 1] x) => (float[1, 3, 1, 1] y) {
            flat = Reshape(x, any)
            first = Gather(flat, places)
            y = Relu(first)
        }"""
        self.save(text, any=[-1], places=np.arange(3).reshape(1, 3, 1, 1))
        self.assertIn("export", self.refusal("run", self.model, "--emulate", "--batch", 8))
