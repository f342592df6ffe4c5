"""check, inspect, tune -o, --samples, and the inputs that commands take."""

import os
import re
import shlex
from pathlib import Path

import numpy as np
from kernfit._install import installed
from text_models import OnTextModels

# The second layer's output passes 65504.
OVERFLOWING = """g (float[batch, 16] x) => (float[batch, 16] y) {
    first = MatMul(x, small)
    bent = Sin(first)
    second = MatMul(bent, large)
    shrunk = LpNormalization(second)
    y = MatMul(shrunk, small)
    }"""


class WithOverflow(OnTextModels):
    def setUp(self):
        super().setUp()
        self.save(OVERFLOWING, small=self.normal(16, 16) / 4, large=self.normal(16, 16) * 15000)
        self.inputs = {"x": self.normal(4, 16)}
        (self.folder / "samples").mkdir()
        np.save("samples/a.npy", self.inputs["x"])
        np.savez_compressed("samples/b.npz", x=self.normal(4, 16))
        Path("samples/._a.npy").write_text("what macOS leaves")


class Check(WithOverflow):
    def test_it_names_the_first_layer_that_goes_wrong(self):
        found = self.kernfit(
            "check", self.model, "--samples", "samples", "--dtype", "f16", "--json", status=1
        )
        self.assertEqual((found["passed"], found["first_bad_layer"]), (False, "MatMul node 'second'"))
        self.assertIn("NaN", found["outputs"][0]["fault"])
        self.outputs(self.inputs, "--dtype", "f16")
        self.assertIn("an output has NaN", self.errors)

    def test_a_bundle_of_other_weights_fails(self):
        self.kernfit(
            "build", self.model, "-o", self.bundle, "--batch", 4, "--target", "t4", "--allow-untuned"
        )
        check = ["check", self.model, "--bundle", self.bundle, "--samples", "samples", "--json"]
        found = self.kernfit(*check)
        self.assertEqual((found["passed"], found["samples"], found["first_bad_layer"]), (True, 2, None))
        self.assertLess(found["outputs"][0]["error"], 1e-5)
        self.save(OVERFLOWING, small=self.normal(16, 16), large=self.normal(16, 16))
        found = self.kernfit(*check, status=1)
        self.assertEqual(found["first_bad_layer"], "MatMul node 'first'")
        self.assertGreater(found["outputs"][0]["error"], 0.5)
        self.assertTrue(self.kernfit(*check, "--tolerance", 100)["passed"])


class WiderLayers(WithOverflow):
    def test_samples_widen_what_overflows(self):
        os.environ["KERNFIT_WORKER"] = str(installed("bin/kernfit_test_worker"))
        flags = ["--dtype", "f16", "--samples", "samples", "--trials", 1, "--log", self.log, "--json"]
        self.assertEqual(self.kernfit("tune", self.model, "-o", self.bundle, *flags)["build"]["untuned"], [])
        self.assertRegex(self.errors, "MatMul node 'second' reaches")
        layers = self.kernfit("inspect", self.bundle, "--json")["layers"]
        self.assertEqual([layer["dtype"] for layer in layers if layer["workload"]], ["f16", "tf32", "f16"])
        self.assert_as_onnx_runtime(self.inputs, work=self.bundle, limit=1e-2)
        self.assertNotIn("NaN", self.errors)

    def test_by_hand(self):
        self.assert_as_onnx_runtime(self.inputs, "--dtype", "f16", "--layer-dtype", "sec*d=f32", limit=1e-2)
        self.assertIn(
            "no node's name matches 'third'", self.refusal("tasks", self.model, "--layer-dtype", "third=f32")
        )

    def test_bad_samples_are_named(self):
        tasks = ["tasks", self.model, "--dtype", "f16", "--samples"]
        self.assertIn("absent", self.refusal(*tasks, "absent"))
        Path("samples/cut.npz").write_bytes(Path("samples/b.npz").read_bytes()[:-30])
        self.assertIn("cut.npz is not a whole", self.refusal(*tasks, "samples"))
        np.savez("samples/cut.npz", image=self.normal(4, 16), label=1)
        self.assertIn("cut.npz has none of the inputs (x), but image, label", self.refusal(*tasks, "samples"))
        np.savez("samples/cut.npz", x=self.normal(16))
        self.assertIn("cut.npz", self.refusal(*tasks, "samples"))


class SaidFirst(OnTextModels):
    def test_every_reason(self):
        text = """g (float[4, 4] x, int64[2] shape) => (float[4, 4] y, float z, float[?, ?] other) {
            y = MatMul(x, w)
            z = Det(y)
            same = Identity(y)
            other = Reshape(same, shape)
            unused = Bernoulli(y)
        }"""
        self.save(text, w=self.normal(4, 4))
        found = self.kernfit("tasks", self.model, "--json")
        self.assertFalse(found["buildable"])
        self.assertRegex("\n".join(found["blockers"]), "Det.*\nReshape node 'other'.*--input")
        tune = ["tune", self.model, "--target", "t4", "--trials", 1, "--log", self.log]
        self.assertIn("Det", self.refusal(*tune, "-o", self.bundle, "--allow-untuned"))
        self.assertFalse(self.log.exists())
        self.kernfit(*tune)
        self.assertIn("cannot be built", self.errors)

    def test_a_hint_can_be_pasted(self):
        self.save(
            "g (int64[batch, sequence] ids, int64[batch, sequence] mask) => (int64[?, ?] y)"
            " { y = Mul(ids, mask) }"
        )
        flags = shlex.split(re.search("--shape.*", self.refusal("tasks", self.model))[0])
        self.assertTrue(self.kernfit("tasks", self.model, *flags, "--json")["buildable"])

    def test_predictions_go_into_a_bundle_only_if_allowed(self):
        self.save("g (float[4, 4] x) => (float[4, 4] y) { y = MatMul(x, w) }", w=self.normal(4, 4))
        tune = ["tune", self.model, "--target", "t4", "--trials", 1, "--log", self.log, "-o"]
        self.assertIn("--allow-untuned", self.refusal(*tune, self.bundle, status=1))
        self.assertIn("is the log", self.refusal(*tune, self.log))
        self.assertFalse(self.log.exists())
        self.kernfit(*tune, self.bundle, "--allow-untuned")
        self.assertIn("(untuned)", self.kernfit("inspect", self.bundle))


class Inputs(OnTextModels):
    def test_they_convert_where_nothing_is_lost(self):
        text = """g (float[2] x, int64[2] ids, int8[2] small) => (float[2] a, int64[2] b, int8[2] c) {
            a = Neg(x)
            b = Neg(ids)
            c = Neg(small)
        }"""
        self.save(text)
        good = {"x": np.float64([0.1, 2]), "ids": np.int32([3, -4]), "small": np.int64([5, -127])}
        found = self.outputs(good)
        self.assertEqual([output.tolist() for output in found], [[np.float32(-0.1), -2], [-3, 4], [-5, 127]])
        for name, value, cause in (
            ("small", np.int64([5, 128]), "cannot hold its 128"),
            ("x", np.float64([1, 1e300]), "cannot hold its 1e+300"),
            ("x", np.uint8([1, 2]), "reals and integers"),
        ):
            np.savez("bad.npz", **good | {name: value})
            self.assertIn(cause, self.refusal("run", self.model, "--emulate", "--input", "bad.npz"))
