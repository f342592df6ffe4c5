"""kernfit.compile and the back end of torch.compile, with kernels in the emulator."""

import contextlib
import importlib.util
import os
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import kernfit
import numpy as np
import onnx
from kernfit import _compile

HAS_TORCH = all(importlib.util.find_spec(name) for name in ("torch", "onnxscript"))
if HAS_TORCH:
    import torch
    from torch import nn


class WithCache(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(os.environ, XDG_CACHE_HOME=str(self.folder)))


class CompileOnnx(WithCache):
    def save(self, body):
        header = '<ir_version: 8, opset_import: ["": 17]> g (float[n, 16] x) => (float[n, 16] y)'
        onnx.save(onnx.parser.parse_model(f"{header} {{ {body} }}"), self.folder / "model.onnx")
        return self.folder / "model.onnx"

    def test_a_second_start_tunes_nothing_unless_it_has_another_budget(self):
        path, x = self.save("y = Softmax(x)"), np.random.default_rng(0).random((3, 16), "f")
        with mock.patch.object(_compile, "tune", wraps=_compile.tune) as tune:
            for trials, searches in ((1, 1), (1, 1), (2, 2)):
                model = kernfit.compile(path, x, emulate=True, trials=trials)
                self.assertEqual(tune.call_count, searches)
        np.testing.assert_allclose(model(x)[0], np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)

    def test_what_cannot_be_built_is_refused_with_the_cause(self):
        x = np.zeros((16, 16), "f")
        with self.assertRaisesRegex(kernfit.Rejected, "RandomNormalLike"):
            kernfit.compile(self.save("y = RandomNormalLike(x)"), x, emulate=True)
        with self.assertRaisesRegex(kernfit.InputError, r"has the inputs \['x'\], and example_inputs has 2"):
            kernfit.compile(self.folder / "model.onnx", (x, x), emulate=True)


@unittest.skipUnless(HAS_TORCH, "PyTorch and onnxscript are not installed")
class Torch(WithCache):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)
        torch.compiler.reset()
        self.x = torch.randn(4, 16)
        self.builds = self.enterContext(mock.patch.object(_compile, "build", wraps=_compile.build))
        self.enterContext(torch.no_grad())

    def compiled(self, module, **options):
        return torch.compile(module, backend="kernfit", options={"emulate": True, **options})

    @contextlib.contextmanager
    def warning(self, *causes):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
        said = [str(each.message) for each in caught if "kernfit" in str(each.message)]
        self.assertEqual(len(said), len(causes), said)
        for message, cause in zip(said, causes, strict=True):
            self.assertIn(cause, message)

    def test_compile_takes_inputs_by_name_and_leaves_the_module_in_its_mode(self):
        class Difference(nn.Module):
            def forward(self, a, b):
                return nn.functional.dropout(a - b, training=self.training)

        module, other = Difference(), torch.randn(4, 16)
        model = kernfit.compile(module, {"b": self.x, "a": self.x}, emulate=True)
        torch.testing.assert_close(model(self.x, other)[0], other - self.x)
        self.assertTrue(module.training)

    def test_compile_refuses_a_module_that_changes_its_buffer(self):
        class Counter(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("calls", torch.zeros(1))

            def forward(self, x):
                return x + self.calls.add_(1)

        with self.assertRaisesRegex(kernfit.Rejected, "changes 'calls' in place"):
            kernfit.compile(Counter(), self.x, emulate=True)

    def test_results_follow_the_weights_until_they_change_too_often(self):
        module = nn.Sequential(nn.Linear(16, 8), nn.BatchNorm1d(8), nn.ReLU()).eval()
        compiled = self.compiled(module)
        steps = [
            (lambda: None, 1),
            (lambda: module[0].weight.data_ptr(), 1),
            (lambda: module[0].weight.data.mul_(2), 2),
            (lambda: module[1].running_mean.add_(1), 3),
            (lambda: setattr(module[0].bias, "data", torch.ones(8)), 4),
            (lambda: module[0].bias.add_(1), 4),
        ]
        with self.warning("keep changing"):
            for change, builds in steps:
                change()
                torch.testing.assert_close(compiled(self.x), module(self.x))
                self.assertEqual(self.builds.call_count, builds)

    def test_graphs_that_share_a_weight_all_see_it_change(self):
        from kernfit._torch_weights import WatchedWeights

        for weight in (torch.ones(4), torch.from_numpy(np.ones(4))):
            first, second = WatchedWeights([weight]), WatchedWeights([weight])
            self.assertEqual([first.are_in([weight]), second.are_in([weight])], [True, True])
            weight.data[0] = 5
            self.assertEqual([each.are_in([weight]) for each in (first, second, first)], [False] * 3)

    def test_a_weight_that_becomes_another_view_or_takes_a_watched_storage_has_changed(self):
        from kernfit._torch_weights import WatchedWeights

        changes = [
            lambda weight, other: setattr(weight, "data", other.data),
            lambda weight, other: setattr(weight, "data", weight.data.transpose(-1, -2)),
            lambda weight, other: setattr(weight, "data", weight.data[..., 1:]),
            lambda weight, other: weight.as_strided_(weight.shape, weight.stride(), 1),
            lambda weight, other: torch.utils.swap_tensors(weight, other),
        ]
        for shape in ((3, 3), (1, 1, 1, 1, 3, 3)):
            for change in changes:
                weight, other = (torch.randn(10)[:9].view(shape).detach() for _ in range(2))
                watchers = [WatchedWeights([each]) for each in (other, weight)]
                self.assertTrue(watchers[1].are_in([weight]))
                change(weight, other)
                self.assertFalse(watchers[1].are_in([weight]))

    def test_untouched_weights_are_not_asked_one_by_one(self):
        from kernfit import _torch_weights

        weights = list(nn.Linear(16, 8).parameters())
        watched = _torch_weights.WatchedWeights(weights)
        with mock.patch.object(_torch_weights, "_is_marked", side_effect=AssertionError):
            self.assertTrue(watched.are_in(weights))

    def test_a_repeated_call_with_its_own_outputs_is_still_checked(self):
        module = nn.Linear(16, 8)
        model, out = kernfit.compile(module, self.x, emulate=True), torch.empty(4, 8)
        for _ in range(2):
            self.assertIs(model(self.x.normal_(), out=[out])[0], out)
            torch.testing.assert_close(out, module(self.x))
        for wrong in ([], [out, out], [out.half()], [out[:2]], [torch.empty(8, 4).t()]):
            with self.assertRaises(kernfit.InputError):
                model(self.x, out=wrong)
        with self.assertRaises(kernfit.InputError):
            model(self.x, out)

    def test_each_module_and_shape_gets_its_own_bundle(self):
        modules = [nn.Linear(16, 8), nn.Linear(16, 8)]
        compiled = [self.compiled(module, dtype="f16") for module in modules]
        strided = torch.randn(16, 6).t()
        with self.warning(), torch.inference_mode():
            for _ in range(2):
                for which, x in ((0, self.x), (1, self.x), (0, strided), (0, strided[:5])):
                    torch.testing.assert_close(compiled[which](x), modules[which](x), atol=1e-2, rtol=1e-2)
                    builds = self.builds.call_count
                    compiled[which](x)
                    self.assertEqual(self.builds.call_count, builds)

    def test_what_a_bundle_cannot_do_runs_in_pytorch_with_one_warning(self):
        cases = {
            "in place": lambda x: x.mul_(2) + 1,
            "shares its memory": lambda x: (x + 1, x.view(-1)),
            "neither is a fixed view": lambda x: (x + 1).split(2),
            "random": lambda x: x + torch.rand_like(x),
            "cannot be built": lambda x: torch.linalg.det(x.view(4, 4, 4)),
        }
        for cause, function in cases.items():
            with self.subTest(cause), self.warning(cause):
                compiled = self.compiled(function)
                for _ in range(2):
                    ours, theirs = self.x.clone(), self.x.clone()
                    torch.manual_seed(1)
                    result = compiled(ours)
                    torch.manual_seed(1)
                    torch.testing.assert_close((result, ours), (function(theirs), theirs))

    def test_an_output_stays_a_view_of_another(self):
        def tokens(x):
            hidden = x.view(2, 2, 16).tanh()
            last = hidden[:, 1]
            return last[:, 3::2].t(), x + 1, hidden, last

        compiled = self.compiled(tokens, dtype="f16")
        with self.warning():
            for x in (self.x, 2 * self.x):
                ours, theirs = compiled(x), tokens(x)
                for outputs in (ours, theirs):
                    outputs[0].add_(5)
                torch.testing.assert_close(ours, theirs, atol=1e-2, rtol=0)
        self.assertEqual(self.builds.call_count, 1)

    def test_a_view_that_the_data_moves_is_left_to_pytorch(self):
        def best_row(x):
            hidden = x + 1
            return hidden, hidden[x[:, 0].argmax()]

        # Dynamo may break this graph at the index.
        compiled = torch._dynamo.lookup_backend("kernfit")(
            torch.fx.symbolic_trace(best_row), [self.x], options={"emulate": True}
        )
        with self.warning("neither is a fixed view"):
            for x in (self.x, -self.x):
                torch.testing.assert_close(compiled(x), best_row(x))

    def test_a_view_that_the_data_sizes_is_left_to_pytorch(self):
        def positives(x):
            places = (x.flatten() > 0).nonzero()[:, 0] + 1
            return places, places[::2]

        compiled = self.compiled(positives)
        with (
            self.warning("view of one whose size"),
            torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True),
        ):
            for x in (self.x, self.x.abs()):
                torch.testing.assert_close(compiled(x), positives(x))

    def test_training_keeps_its_gradients(self):
        module = nn.Linear(16, 8)
        with self.warning("torch.no_grad()"), torch.enable_grad():
            self.compiled(module)(self.x).sum().backward()
        torch.testing.assert_close(module.bias.grad, torch.full((8,), 4.0))
