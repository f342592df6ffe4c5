"""The provider in the stock onnxruntime wheel, with the emulator and with the test driver."""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
import uuid
from contextlib import contextmanager
from pathlib import Path

import kernfit.onnxruntime
import numpy as np
import onnx
import onnx.parser
import onnxruntime

BUILD = Path(os.environ.get("KERNFIT_BUILD", Path(__file__).parents[2] / "build"))
RANDOM = np.random.default_rng(0)

# kernfit lacks Det. One value passes it by, and one weight is large enough to be written to a file.
SPLIT = """
    split (float[N, 8] x) => (float[N, 1] y, float[N, 36] hidden) {
        product = MatMul(x, weight)
        hidden = Tanh(product)
        shape = Constant<value = int64[3] {0, 6, 6}>()
        square = Reshape(hidden, shape)
        determinant = Det(square)
        axis = Constant<value = int64[1] {1}>()
        column = Unsqueeze(determinant, axis)
        total = ReduceMax<axes = [1]>(hidden)
        y = Sub(total, column)
    }"""


def write_model(path, text, **weights):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(*pair[::-1]) for pair in weights.items())
    onnx.save(model, path)
    return path


def recording():
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def placement(session):
    """The operators of each provider."""
    found = {}
    for part in session.get_provider_graph_assignment_info():
        found.setdefault(part.ep_name, set()).update(node.op_type for node in part.get_nodes())
    return found


class Case(unittest.TestCase):
    emulate = True

    def setUp(self):
        if not (BUILD / "lib/libkernfit_onnxruntime.so").exists():
            self.skipTest("the provider was left out of this build")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def model(self, text, **weights):
        return write_model(self.folder / "m.onnx", text, **weights)

    def split_model(self, batch):
        return self.model(SPLIT.replace("N,", f"{batch},"), weight=RANDOM.normal(size=(8, 36)).astype("f"))

    @contextmanager
    def logged(self):
        """ONNX Runtime writes its log to the process's standard error, which is then in self.log."""
        with tempfile.TemporaryFile("w+") as file:
            kept = os.dup(2)
            os.dup2(file.fileno(), 2)
            try:
                yield
            finally:
                os.dup2(kept, 2)
                os.close(kept)
                file.seek(0)
                self.log = file.read()

    def session(self, model, **options):
        options = {
            "emulate": self.emulate,
            "allow_untuned": True,
            "log": self.folder / "kernfit.db",
        } | options
        with self.logged():
            return kernfit.onnxruntime.session(model, recording(), **options)

    def assert_agrees(self, session, model, **inputs):
        expected = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)
        for found, wanted in zip(session.run(None, inputs), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4, strict=True)

    def python(self, script, **environment):
        ended = subprocess.run(
            [sys.executable, "-B", "-c", "import numpy, onnxruntime\n" + textwrap.dedent(script)],
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(ended.returncode, 0, ended.stderr)
        return ended


class Provider(Case):
    def test_a_model_is_split_around_an_operator_that_kernfit_lacks(self):
        model = self.split_model(4)
        session = self.session(model)
        self.assertEqual(
            placement(session),
            {
                "CPUExecutionProvider": {"Det"},
                "KernfitExecutionProvider": {"MatMul", "Tanh", "Reshape", "Unsqueeze", "ReduceMax", "Sub"},
            },
        )
        self.assertIn("Det node 'determinant': the operator is not supported", self.log)
        self.assertIn("untuned kernel, chosen by prediction", self.log)
        self.assert_agrees(session, model, x=RANDOM.normal(size=(4, 8)).astype("f"))

    def test_a_prediction_needs_permission(self):
        with self.assertRaisesRegex(
            Exception, r"(?s)no measured record.*MatMul node 'product'.*allow_untuned"
        ):
            self.session(self.split_model(4), allow_untuned=False)

    def test_a_node_is_left_for_its_operands_too(self):
        model = self.model("""
            g (float[2, 3] x, int64[2] shape) => (float[2, 3] y, float[?, ?] z) {
                y = Neg(x)
                reshaped = Reshape(y, shape)
                z = Abs(reshaped)
            }""")
        session = self.session(model)
        self.assertEqual(placement(session)["KernfitExecutionProvider"], {"Neg"})
        self.assert_agrees(session, model, x=RANDOM.normal(size=(2, 3)).astype("f"), shape=np.array([3, 2]))

    def test_a_shape_for_the_cpu_is_not_computed_on_the_gpu(self):
        model = self.model("""
            g (float[2, 3] x, int64[2] half) => (float[?, ?] y) {
                shape = Add(half, half)
                y = Expand(x, shape)
            }""")
        self.assertEqual(placement(self.session(model)), {"CPUExecutionProvider": {"Add", "Expand"}})

    def test_one_bundle_serves_a_range_of_shapes(self):
        model = self.model("g (float[B, L] x, float[L] bias) => (float[B, L] y) { y = Add(x, bias) }")
        session = self.session(model, shape={"x": (range(1, 5), "2..9")})
        with self.logged():
            for shape in ((4, 9), (1, 2), (3, 5)):
                x = RANDOM.normal(size=shape).astype("f")
                self.assert_agrees(session, model, x=x, bias=x[0])
            with self.assertRaisesRegex(Exception, r"must have the shape \[1\.\.4, 2\.\.9\], not \[5, 2\]"):
                session.run(None, {"x": np.zeros((5, 2), "f"), "bias": np.zeros(2, "f")})
        self.assertNotIn("builds for", self.log)

    def test_an_open_size_is_built_for_once_for_each_value(self):
        model = self.model("g (float[N, 3] x) => (float[N, 3] y) { y = Neg(x) }")
        session = self.session(model)
        with self.logged():
            for batch in (2, 5, 2):
                self.assert_agrees(session, model, x=RANDOM.normal(size=(batch, 3)).astype("f"))
        self.assertEqual(self.log.count("builds for"), 2)

    def test_a_model_is_claimed_though_only_short_sequences_fit_it(self):
        model = self.model(
            """g (float[1, L] x) => (float[1, L] y) {
                length = Shape<start = 1>(x)
                zero = Constant<value = int64[1] {0}>()
                positions = Slice(table, zero, length)
                y = Add(x, positions)
            }""",
            table=np.arange(8, dtype="f"),
        )
        session = self.session(model)
        self.assertEqual(list(placement(session)), ["KernfitExecutionProvider"])
        with self.logged():
            self.assert_agrees(session, model, x=np.ones((1, 6), "f"))

    def test_an_output_is_trimmed_to_its_count(self):
        model = self.model("g (int32[2, 3] x) => (int64[2, ?] y) { y = NonZero(x) }")
        session = self.session(model)
        self.assertEqual(list(placement(session)), ["KernfitExecutionProvider"])
        for x in ([[1, 0, 2], [0, 0, 3]], [[0] * 3] * 2):
            self.assert_agrees(session, model, x=np.array(x, "i"))

    def test_bad_options_are_refused_by_name(self):
        model = self.model("g (float[2, L] x) => (float[2, L] y) { y = Neg(x) }")
        for options, words in (
            ({"dtyp": "f16"}, "unknown option 'dtyp'; did you mean dtype"),
            ({"dtype": "f17"}, "the option dtype"),
            ({"dtype": "int8"}, "does not calibrate"),
            ({"time": "soon"}, "the option time takes"),
            ({"time": "1m", "emulate": True}, "emulate or time"),
            ({"shape": "x=2x0"}, "the option shape takes"),
            ({"shape": "z=2x3"}, "no input 'z'"),
            ({"shape": "x=3x3"}, "fixes axis 0 of 'x' at 2"),
            ({"batch": "1..4"}, "fixes another batch size"),
            ({"context": self.folder / "c.onnx"}, "needs every size of 'x'"),
        ):
            with self.subTest(options), self.assertRaisesRegex(Exception, words):
                self.session(model, **options)


class ProviderOnGpu(Provider):
    """The same models, with ONNX Runtime's real copies between the CPU and a GPU."""

    def setUp(self):
        super().setUp()
        self.emulate = False
        try:
            has_gpu = ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
        except OSError:
            has_gpu = False
        if not has_gpu and not os.environ.get("KERNFIT_REQUIRE_GPU"):
            self.skipTest("this test needs a GPU")


class Context(Case):
    def test_an_epcontext_model_runs_in_another_process_without_the_command(self):
        model = self.split_model("N")
        x = RANDOM.normal(size=(3, 8)).astype("f")
        expected = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, {"x": x})
        (self.folder / "written").mkdir()
        self.session(model, batch="1..4", context=self.folder / "written/m_ctx.onnx")
        model.unlink()
        (self.folder / "written").rename(self.folder / "moved")
        self.assertEqual(len(list(self.folder.glob("moved/*.kfb"))), 2)
        # A copy of the plug-in has no command beside it.
        (self.folder / "a/lib").mkdir(parents=True)
        shutil.copy(kernfit.onnxruntime.library_path(), self.folder / "a/lib/plug_in.so")
        np.save(self.folder / "x.npy", x)
        ended = self.python(f"""
            onnxruntime.register_execution_provider_library("kernfit", "{self.folder}/a/lib/plug_in.so")
            devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == "KernfitExecutionProvider"]
            options = onnxruntime.SessionOptions()
            options.add_provider_for_devices(devices[:1], dict(emulate="1"))
            session = onnxruntime.InferenceSession("moved/m_ctx.onnx", options)
            numpy.savez("found.npz", *session.run(None, dict(x=numpy.load("x.npy"))))
            """)
        self.assertIn("untuned kernel, chosen by prediction", ended.stderr)
        for found, wanted in zip(np.load(self.folder / "found.npz").values(), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4, strict=True)

    def test_a_bundle_is_embedded_on_request(self):
        model = self.model("g (float[3] a, float[3] b) => (float[3] y) { y = Sub(b, a) }")
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("ep.context_embed_mode", "1")
        kernfit.onnxruntime.session(model, options, emulate=True, context=self.folder / "c.onnx")
        self.assertEqual(list(self.folder.glob("*.kfb")), [])
        session = self.session((self.folder / "c.onnx").read_bytes())
        self.assert_agrees(session, model, a=np.array([1, 2, 3], "f"), b=np.array([9, 5, 1], "f"))

    def test_a_bundle_that_is_not_the_nodes_is_refused(self):
        model = self.model("g (float[3] x) => (float[3] y) { y = Neg(x) }")
        self.session(model, context=self.folder / "c.onnx")
        (bundle,) = self.folder.glob("*.kfb")
        kernfit.build(self.model("g (double[3] x) => (double[3] y) { y = Neg(x) }"), bundle, target="sm_86")
        with self.assertRaisesRegex(Exception, "the bundle has 'x' as f64"):
            self.session(self.folder / "c.onnx")
        context = onnx.load(self.folder / "c.onnx")
        (attribute,) = (each for each in context.graph.node[0].attribute if each.name == "ep_cache_context")
        attribute.s = b"sub/../../other.kfb"
        onnx.save(context, self.folder / "c.onnx")
        with self.assertRaisesRegex(Exception, "outside the model's folder"):
            self.session(self.folder / "c.onnx")


class ProviderOnTestDriver(Case):
    def on_driver(self, script):
        start = "import kernfit.onnxruntime\n"
        return self.python(start + textwrap.dedent(script), LD_LIBRARY_PATH=str(BUILD / "bin/test-driver"))

    def test_tensors_are_copied_between_the_cpu_and_the_gpu_and_bound_there(self):
        self.model("""
            g (float[2, 2] x) => (float y) {
                negative = Neg(x)
                determinant = Det(negative)
                y = Exp(determinant)
            }""")
        printed = self.on_driver("""
            session = kernfit.onnxruntime.session("m.onnx", emulate=True)
            x = numpy.array([[1, 2], [3, 7]], "f")
            print(f"{session.run(None, dict(x=x))[0]:.3f}")
            binding = session.io_binding()
            on_gpu = lambda array: onnxruntime.OrtValue.ortvalue_from_numpy(array, "gpu", 0, 0x10DE)
            given, y = on_gpu(x[::-1].copy()), on_gpu(numpy.zeros((), "f"))
            binding.bind_ortvalue_input("x", given)
            binding.bind_ortvalue_output("y", y)
            session.run_with_iobinding(binding)
            print(y.device_name(), f"{y.numpy():.3f}")
            """).stdout
        self.assertEqual(printed, "2.718\ncuda 0.368\n")

    def test_a_value_that_the_cpu_computes_or_reads_too_reaches_the_gpu(self):
        self.model("g (float[2, 2] x) => (float[2, 2] y) { determinant = Det(x) y = Add(x, determinant) }")
        printed = self.on_driver("""
            for emulate in (False, True):
                session = kernfit.onnxruntime.session("m.onnx", allow_untuned=True, emulate=emulate)
                [y] = session.run(None, dict(x=numpy.array([[1, 2], [0, 3]], "f")))
            print(y.tolist())
            """).stdout
        self.assertEqual(printed, "[[4.0, 5.0], [3.0, 6.0]]\n")

    def test_a_time_fills_the_log_and_the_next_session_tunes_nothing(self):
        # The test driver's kernels give zeros, which is right for a layer that sees only padding.
        self.model(
            """g (float[1, 64, 1, 1] x) => (float[1, 64, 2, 2] y) {
                y = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, weight)
            }""",
            weight=np.zeros((64, 64, 1, 1), "f"),
        )
        (self.folder / "test-gpu").write_text(f"uuid={uuid.uuid4().hex[:8]}\n")
        script = f"""
            session = kernfit.onnxruntime.session("m.onnx", time="3s", nvrtc="{BUILD}/bin/test-nvrtc-13.0")
            print(session.run(None, dict(x=numpy.zeros((1, 64, 1, 1), "f")))[0].shape)
            """
        first, second = self.on_driver(script), self.on_driver(script)
        self.assertIn("kernfit tunes for up to 3 s", first.stderr)
        self.assertNotIn("kernfit", second.stderr)
        self.assertEqual(second.stdout, "(1, 64, 2, 2)\n")
