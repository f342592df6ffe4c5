"""Quantised models must agree with ONNX Runtime, whether its quantiser made them or kernfit's calibration."""

import json
import logging
import sqlite3
import struct
import unittest
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from small_models import Builder
from text_models import OnTextModels

SHAPE = (1, 3, 16, 16)
SHARED = Path(__file__).parents[3] / "shared/cases/quantized"


def network(path, opset=19):
    """A stem, a pool, a residual block with a projection, YOLO's split and concat, and a head."""
    b = Builder(SHAPE)
    x = b.op("MaxPool", b.op("Relu", b.conv("image", 3, 16, 3)), kernel_shape=[2, 2], strides=[2, 2])
    y = b.conv(b.op("Relu", b.conv(x, 16, 16, 3)), 16, 32)
    x = b.op("Relu", b.op("Add", y, b.conv(x, 16, 32)))
    left, right = b.op("Split", b.silu(b.conv(x, 32, 32)), b.ints(16, 16), outputs=2, axis=1)
    inner = b.op("Add", right, b.silu(b.conv(right, 16, 16, 3, groups=16)))
    x = b.conv(b.op("Concat", left, right, inner, axis=1), 48, 32, 3, stride=2)
    x = b.op("Flatten", b.op("GlobalAveragePool", x))
    b.save(path, b.op("Gemm", x, b.normal(10, 32), b.normal(10), transB=1), opset=opset)
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(path)), path)


def mobile_network(path):
    """Two inverted residuals, a neck that joins an upsampled image, and two heads of one input."""
    b = Builder(SHAPE)
    x = b.op("Relu", b.conv("image", 3, 16, 3, stride=2))
    x = b.op("Relu", b.conv(x, 16, 32))
    near = b.conv(b.op("Relu", b.conv(x, 32, 32, 3, groups=32)), 32, 16)
    far = b.conv(b.op("Relu", b.conv(near, 16, 16, 3, stride=2, groups=16)), 16, 16)
    large = b.op("Resize", far, "", b.constant(np.float32([1, 1, 2, 2])), mode="nearest")
    x = b.conv(b.op("Concat", large, near, axis=1), 32, 32)
    b.save(path, b.op("Max", b.conv(x, 32, 16), b.conv(x, 32, 16)), opset=19)
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(path)), path)


def set_times(times):
    """Passes the log's predictions off as measurements, with a time for each pattern of workloads."""
    with closing(sqlite3.connect("kernfit.db")) as log, log:
        log.execute("UPDATE OR IGNORE contexts SET mode = 'measured'")
        chosen = "SELECT id FROM contexts WHERE workload LIKE ?"
        for pattern, us in times.items():
            log.execute(f"UPDATE trials SET time_us = ? WHERE context IN ({chosen})", (us, pattern))


def as_written(model, inputs):
    """By default, its kernels for integers saturate on CPUs without VNNI. The cure needs its optimiser."""
    options = onnxruntime.SessionOptions()
    if not any(
        "QLinear" in node.op_type or "Integer" in node.op_type for node in onnx.load(model).graph.node
    ):
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options).run(None, inputs)[0]


class OnNetwork(OnTextModels):
    def setUp(self):
        super().setUp()
        logging.disable(logging.WARNING)
        network("float.onnx")
        self.images = [self.normal(*SHAPE) for _ in range(8)]
        self.inputs = {"image": self.normal(*SHAPE)}

    def assert_near(self, found, expected, limit):
        self.assertLess(np.linalg.norm(found - expected) / np.linalg.norm(expected), limit)

    def types(self, *flags, work=None):
        tasks = self.kernfit("tasks", work or self.model, *flags, "--json")["tasks"]
        return [task["workload"].split("dtype=")[1].split(",")[0] for task in tasks]


class FromOnnxRuntime(OnNetwork):
    def quantize(self, **options):
        feeds = iter([{"image": image} for image in self.images])
        reader = type("Reader", (), {"get_next": lambda _: next(feeds, None)})()
        quantization.quantize_static("float.onnx", self.model, reader, **options)

    def assert_agrees(self):
        self.assert_near(self.outputs(self.inputs)[0], as_written(self.model, self.inputs), 0.01)
        self.assertGreaterEqual(sum(dtype.endswith("int8") for dtype in self.types()), 8)

    def test_pairs_with_zero_points(self):
        self.quantize(activation_type=QuantType.QInt8, per_channel=True)
        self.assert_agrees()
        self.assertEqual(set(self.types("--dtype", "f32")) - {"f32"}, {"uint8"}, "only the pool")
        self.assert_near(
            self.outputs(self.inputs, "--dtype", "f32")[0], as_written(self.model, self.inputs), 0.01
        )

    def test_symmetric_pairs(self):
        self.quantize(extra_options={"ActivationSymmetric": True})
        self.assert_agrees()

    def test_operators(self):
        self.quantize(quant_format=QuantFormat.QOperator, activation_type=QuantType.QUInt8, per_channel=True)
        self.assert_agrees()

    def test_dynamic_convolutions_and_products(self):
        quantization.quantize_dynamic("float.onnx", self.model, weight_type=QuantType.QUInt8)
        self.assert_near(
            self.outputs(self.inputs, "--dtype", "f16")[0], as_written(self.model, self.inputs), 0.02
        )

    def test_a_product_of_integers_is_exact_beyond_fp32(self):
        self.save(
            "g (uint8[2, 1500] a) => (int32[2, 3] y) { y = MatMulInteger(a, b, zero) }",
            b=self.random.integers(100, 128, (1500, 3), np.int8),
            zero=np.uint8(1),
        )
        a = self.random.integers(200, 256, (2, 1500), np.uint8)
        weights = onnx.numpy_helper.to_array(onnx.load(self.model).graph.initializer[0])
        np.testing.assert_array_equal(self.outputs({"a": a})[0], (a.astype(int) - 1) @ weights)

    def test_an_epilogue_rounds_ties_to_even_before_it_adds_the_zero_point(self):
        self.save(
            """g (float[16, 16] x) => (int8[16, 16] y) {
                q = QuantizeLinear(x, one, zero)
                a = DequantizeLinear(q, one, zero)
                b = DequantizeLinear(identity, one, zero)
                product = MatMul(a, b)
                y = QuantizeLinear(product, two, three)
            }""",
            identity=np.eye(16, dtype=np.int8),
            one=np.float32(1),
            two=np.float32(2),
            zero=np.int8(0),
            three=np.int8(3),
        )
        x = np.arange(-128, 128, dtype=np.float32).reshape(16, 16)
        self.assertEqual(self.types(), ["int8"])
        np.testing.assert_array_equal(self.outputs({"x": x})[0], np.round(x / 2) + 3)

    @unittest.skipUnless(SHARED.exists(), "the shared data folder is absent")
    def test_shared_cases(self):
        for case in sorted(SHARED.iterdir()):
            with self.subTest(case.name):
                inputs = {file.stem.removeprefix("in_"): np.load(file) for file in case.glob("in_*.npy")}
                found = self.outputs(inputs, work=case / "model.onnx")[0]
                limit = json.loads((case / "case.json").read_text())["tolerance"]
                self.assert_near(found, as_written(case / "model.onnx", inputs), limit / 5)
                # That file holds the saturated result.
                if case.name != "resnet_qoperator":
                    self.assert_near(found, np.load(case / "expected.npy"), limit)
                shapes = [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in inputs.items()]
                self.assertTrue({"int8", "uint8"} & set(self.types(*shapes, work=case / "model.onnx")))


class Calibration(OnNetwork):
    def setUp(self):
        super().setUp()
        Path("samples").mkdir()
        for number, image in enumerate(self.images):
            np.save(f"samples/{number}.npy", image)

    def calibrated(self, dtype, *flags):
        return self.types("--dtype", dtype, "--samples", "samples", *flags, work="float.onnx")

    def test_the_written_model_is_standard_and_the_same_each_time(self):
        for name in ("first.onnx", self.model):
            types = self.calibrated("int8", "--save-qdq", name)
        self.assertIn("in f16, since with so few input channels", self.errors)
        self.assertEqual(types.count("f16"), 1, "the stem")
        self.assertEqual(Path("first.onnx").read_bytes(), Path(self.model).read_bytes())
        onnx.checker.check_model(self.model, full_check=True)
        expected = as_written(self.model, self.inputs)
        self.assert_near(expected, as_written("float.onnx", self.inputs), 0.03)
        self.assert_near(self.outputs(self.inputs, "--dtype", "int8")[0], expected, 0.01)
        self.assertEqual(self.types("--dtype", "int8"), types)

        flags = ["--dtype", "int8", "--target", "jetson-orin-nano", "--allow-untuned", "--json"]
        built = self.kernfit("build", self.model, "-o", "m.kfb", *flags)
        self.assertEqual(built["generated_kernels"], 3, "the model's input and output, and the mean's result")
        checked = self.kernfit("check", "float.onnx", "--bundle", "m.kfb", "--samples", "samples", "--json")
        self.assertEqual((checked["passed"], checked["top_class_agreement"]), (True, 1))

    def fused(self, times):
        """The workloads of the model as it is built from a log with these times. Its results are checked."""
        flags = [self.model, "--dtype=int8", "--target=jetson-orin-nano"]
        if not Path("kernfit.db").exists():
            self.kernfit("tune", *flags, "--trials=1")
        set_times({"%": 100} | times)
        self.kernfit("build", *flags, "-o", "m.kfb")
        found = self.outputs(self.inputs, work="m.kfb")[0]
        self.assert_near(found, self.outputs(self.inputs, "--dtype=int8", "--log=none.db")[0], 1e-3)
        self.assert_near(found, as_written(self.model, self.inputs), 0.03)
        return "\n".join(layer["workload"] for layer in self.kernfit("inspect", "m.kfb", "--json")["layers"])

    def test_a_stem_takes_its_pool_and_a_layer_its_shortcut(self):
        self.calibrated("int8", "--save-qdq", self.model)
        workloads = self.fused({"chain:%": 1})
        self.assertRegex(workloads, "chain:scale:.*output=uint8.*then=pool2d:mode=max")
        self.assertRegex(workloads, "chain:concat:.*c=16x16.*dtype=uint8,then=conv2d")
        self.assertRegex(workloads, "pool2d:mode=avg.*dtype=int8")
        workloads = self.fused({"chain:%": 1, "chain:%pool2d%": 150})
        self.assertRegex(workloads, "chain:scale:.*\npool2d:mode=max")

    def test_chains_and_siblings_stay_in_8_bits(self):
        mobile_network("float.onnx")
        self.calibrated("int8", "--save-qdq", self.model)
        workloads = self.fused({"chain:%": 1})
        self.assertRegex(
            workloads, "chain:conv2d:.*groups=1,dtype=uint8.*then=conv2d:.*groups=32,dtype=uint8"
        )
        self.assertRegex(workloads, "chain:conv2d:.*groups=16,dtype=int8.*then=conv2d:.*groups=1,dtype=uint8")
        self.assertRegex(workloads, "chain:concat:.*upsample=2x1,dtype=int8")
        self.assertRegex(workloads, "\nconv2d:n=1,c=32,h=8,w=8,k=32,.*dtype=int8,output=f16")

    def test_fp8_and_boards_without_the_instructions(self):
        self.assertIn("fp8", self.calibrated("fp8", "--save-qdq", self.model))
        found = self.outputs(self.inputs, "--target", "l4")[0]
        self.assertNotIn("has no instructions", self.errors)
        self.assert_near(found, as_written(self.model, self.inputs), 0.02)
        flags = ["--dtype", "int8", "--samples", "samples", "--target", "jetson-nano"]
        found = self.outputs(self.inputs, *flags, work="float.onnx")[0]
        self.assertIn("jetson-nano has no instructions for int8, so the model runs in f16", self.errors)
        self.assert_near(found, as_written("float.onnx", self.inputs), 0.002)

    def test_a_layer_that_would_lose_too_much_stays_in_f16(self):
        self.save("g (float[1, 65536] x) => (float[1, 2] y) { y = MatMul(x, w) }", w=self.normal(65536, 2))
        for number in range(8):
            x = self.normal(1, 65536)
            x[0, number] = 1000
            np.save(f"samples/{number}.npy", x)
        self.assertEqual(self.types("--dtype", "int8", "--samples", "samples"), ["f16"])
        self.assertIn("error of over 5% into the input or the weights: MatMul node 'y'", self.errors)

    def test_a_layer_that_is_measured_as_no_faster_stays_in_f16(self):
        nodes = "h = MatMul(x, v)\nr = Relu(h)\ny = MatMul(r, w)"
        weights = {"v": self.normal(32, 64), "w": self.normal(64, 16)}
        self.save(f"g (float[1, 32] x) => (float[1, 16] y) {{ {nodes} }}", **weights)
        for number in range(8):
            np.save(f"samples/{number}.npy", self.normal(1, 32))
        int8 = [self.model, "--target=t4", "--dtype=int8", "--samples=samples"]

        def tune(*work, slow):
            self.kernfit("tune", *work, "--trials=1")
            set_times({"%": 100, "%int8%": 50, "%k=32,%dtype=int8%": slow, "chain:%": 1000})

        def built():
            self.kernfit("build", *int8, "-o", "m.kfb", "--save-qdq", "m.onnx")
            notes = self.errors
            return notes, self.types("--dtype", "int8", work="m.onnx")

        tune(self.model, "--target=t4", "--dtype=f16", slow=50)
        tune(*int8, slow=150)
        notes, types = built()
        self.assertIn("measured 1 layer as no faster in 8 bits; tune again", notes)
        self.assertEqual(types, ["int8", "uint8"])
        tune(*int8, slow=150)
        notes, types = built()
        self.assertIn("in f16, since the log has measured 8 bits as no faster: MatMul node 'h'", notes)
        self.assertEqual(types, ["f16", "uint8"])

    def test_bad_samples_are_refused_by_name(self):
        def refusal(*flags):
            return self.refusal("tasks", "float.onnx", "--dtype", "int8", *flags)

        self.assertIn("--samples DIR", refusal())
        self.assertIn("samples/0.npy has 1 sample", refusal("--samples", "samples/0.npy"))
        self.assertIn("is the model itself", refusal("--samples", "samples", "--save-qdq", "float.onnx"))
        for sample, cause in (
            (np.full(SHAPE, 3, np.float32), "is constant"),
            (np.where(self.images[0] > 2, np.nan, self.images[0]), "has NaN"),
            (np.where(self.images[0] > 2, np.inf, self.images[0]), "an infinity"),
            (self.normal(1, 16, 16, 3), "not the shape"),
        ):
            np.save("samples/3.npy", sample)
            self.assertRegex(refusal("--samples", "samples"), f"samples/3.npy: .*{cause}")

    def test_pictures_are_cropped_and_normalised(self):
        pixels = self.random.integers(0, 256, (8, 16, 24, 3), np.uint8)
        Path("pictures").mkdir()
        for number, picture in enumerate(pixels):
            header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + picture.size, 54, 40, 24, 16, 1, 24)
            Path(f"pictures/{number}.BMP").write_bytes(header + picture[::-1, :, ::-1].tobytes())
            planes = ((picture[:, 4:20] - [10.0, 20, 30]) / 64).transpose(2, 0, 1)
            np.save(f"samples/{number}.npy", np.float32(planes[None]))
        self.calibrated("int8", "--save-qdq", "arrays.onnx")
        flags = ["--dtype=int8", "--samples=pictures", "--image-size=16", "--image-mean=10,20,30"]
        self.kernfit("tasks", "float.onnx", *flags, "--image-scale=1/64", "--save-qdq", self.model)
        self.assert_near(as_written(self.model, self.inputs), as_written("arrays.onnx", self.inputs), 1e-6)
        Path("pictures/9.png").write_text("no picture")
        self.assertIn("9.png cannot be read as a picture", self.refusal("tasks", "float.onnx", *flags))
