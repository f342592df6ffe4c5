"""kernfit.Model in the emulator."""

import importlib.util
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kernfit
import numpy as np
import onnx
import onnx.parser

MODEL = """<ir_version: 8, opset_import: ["": 17]>
    g (float[N, 3] a, float[N, 3] b) => (float[N, 3] y) { y = Sub(a, b) }"""


def rows(count):
    return np.arange(count * 3, dtype="f").reshape(count, 3)


class WithModel(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        onnx.save(onnx.parser.parse_model(MODEL), folder / "m.onnx")
        kernfit.build(folder / "m.onnx", folder / "m.kfb", target="sm_86", batch="2..5")
        cls.model = kernfit.Model(folder / "m.kfb", emulate=True)


class Emulated(WithModel):
    def test_the_inputs_shapes_decide_the_outputs(self):
        self.assertEqual(self.model.outputs, [kernfit.Tensor("y", "f32", (5, 3), None, (2, 3))])
        for count in (5, 2, 3, 3):
            np.testing.assert_array_equal(self.model(3 * rows(count), rows(count))[0], 2 * rows(count))

    def test_other_shapes_are_refused_and_the_model_goes_on(self):
        for inputs, out, words in (
            ((rows(6), rows(6)), None, r"'a' must be f32 \[2\.\.5, 3\], not f32 \[6, 3\]"),
            ((rows(2).ravel(), rows(2)), None, r"not f32 \[6\]"),
            ((rows(2), rows(3)), None, "disagree on the size"),
            ((rows(4), rows(4)), [rows(2)], r"'y' must be f32 \[4, 3\], not f32 \[2, 3\]"),
        ):
            with self.subTest(words), self.assertRaisesRegex(kernfit.InputError, words):
                self.model(*inputs, out=out)
        np.testing.assert_array_equal(self.model(rows(2), -rows(2))[0], 2 * rows(2))

    def test_each_context_has_its_own_shapes_and_outlives_the_one_that_it_came_from(self):
        def serve(count):
            context = self.model.new_context().new_context()
            return [context(rows(count) + step, rows(count))[0] for step in range(20)]

        with ThreadPoolExecutor() as pool:
            for count, results in enumerate(pool.map(serve, range(2, 6)), 2):
                np.testing.assert_array_equal(results, [np.full((count, 3), step) for step in range(20)])

    def test_a_file_that_is_no_bundle_is_refused(self):
        with self.assertRaisesRegex(kernfit.InputError, "test_emulated.py"):
            kernfit.Model(__file__, emulate=True)


@unittest.skipUnless(importlib.util.find_spec("torch"), "this test needs PyTorch")
class KnownCalls(WithModel):
    def test_a_repeated_call_follows_its_shapes_and_keeps_its_checks(self):
        import torch

        for count, dtype in ((3, "f"), (3, "f"), (2, "f"), (3, "f"), (3, "d"), (3, "d")):
            a = torch.from_numpy(rows(count).astype(dtype))
            torch.testing.assert_close(self.model(a, -a)[0], 2 * a.float())
            # Another kind of array sets other shapes in between.
            self.model(rows(5), rows(5))
        with self.assertRaisesRegex(kernfit.InputError, "contiguous"):
            self.model(torch.ones(3, 3).t(), torch.ones(3, 3))
