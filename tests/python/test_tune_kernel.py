"""tune_kernel and run_kernel. The worker runs kernels in the emulator, and makes their times up."""

import contextlib
import io
import json
import os
import sys
import tempfile
import types
import unittest
from pathlib import Path
from unittest import mock

import kernfit
import numpy as np
from kernfit._command import words_of
from kernfit._install import installed

SCALE = """extern "C" __global__ void scale(float* y, const float* x, float factor, int n) {
  for (int step = 0; step < work; ++step) {
    const int i = (blockIdx.x * work + step) * block_size_x + threadIdx.x;
    if (i < n) y[i] = x[i] * factor + (work == 3);
  }
}"""
X = np.arange(100, dtype="f")
ARGUMENTS = [np.zeros_like(X), X, np.float32(2), np.int32(len(X))]
ANSWER = [2 * X, None, None, None]


class TuneKernel(unittest.TestCase):
    def setUp(self):
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))
        worker = str(installed("bin/kernfit_test_worker"))
        self.enterContext(mock.patch.dict(os.environ, KERNFIT_WORKER=worker))
        self.printed = self.enterContext(contextlib.redirect_stdout(io.StringIO()))

    def tune(self, params, source=SCALE, arguments=ARGUMENTS, **options):
        options = {"grid_div_x": ["block_size_x", "work"], **options}
        return kernfit.tune_kernel("scale", source, len(X), arguments, params, **options)

    def predict(self, params, **options):
        with self.assertWarnsRegex(UserWarning, "predicted"):
            return self.tune(params, target="t4", **options)

    def test_wrong_and_oversized_configs_are_left_out_and_the_objective_chooses(self):
        with self.assertWarnsRegex(UserWarning, "1 configs give wrong results"):
            results, env = self.tune(
                {"block_size_x": [32, 2048], "work": [1, 2, 3, 4]},
                restrictions=["work < 4", lambda block_size_x, work: block_size_x * work <= 2048],
                answer=ANSWER,
                metrics={"rate": lambda p: 100 / p["time"], "score": "work + rate * 0"},
                objective="score",
                objective_higher_is_better=True,
            )
        self.assertEqual(sorted((each["block_size_x"], each["work"]) for each in results), [(32, 1), (32, 2)])
        self.assertEqual(
            {tuple(each["config"].values()): each["verdict"] for each in env["rejected"]},
            {(32, 3): "wrong_result", (2048, 1): "resource_overflow"},
        )
        best = env["best_config"]
        self.assertEqual((best["work"], best["rate"], env["checked"]), (2, 100 / best["time"], True))
        self.assertEqual(json.loads(json.dumps(env))["best_config"], best)

    def test_a_verify_function_judges_the_outputs_and_a_crash_costs_one_config(self):
        def generate(params):
            mistake = {1: "y[n] = 0;", 2: "y[1LL << 44] = 0;"}.get(params["work"], "")
            return SCALE.replace("if (i < n)", mistake + "if (i < n)")

        def verify(answer, outputs, atol):
            return outputs[1] is None and abs(outputs[0].sum() - answer[0]) <= atol

        with self.assertWarnsRegex(UserWarning, "wrong results"):
            results, env = self.tune(
                {"block_size_x": [32], "work": [1, 2, 3, 4]},
                generate,
                answer=[9900, None, None, None],
                verify=verify,
            )
        self.assertEqual([each["work"] for each in results], [4])
        verdicts = {each["config"]["work"]: each["verdict"] for each in env["rejected"]}
        self.assertEqual(verdicts, {1: "wrong_result", 2: "device_fault", 3: "wrong_result"})

    def test_run_kernel_gives_copies_of_all_arguments(self):
        source = """extern "C" __global__ void mark(short* grid, double* none, long long base) {
          grid[blockIdx.y * grid_size_x + blockIdx.x] += base + SHIFT + threads;
        }"""
        arguments = [np.ones((2, 3), "i2"), np.zeros(0), np.int64(10)]
        defines = {"SHIFT": "(rows * 100)", "threads": lambda p: p["threads"], "grid_size_x": 3}
        grid, none, base = kernfit.run_kernel(
            "mark",
            source,
            (5, "rows"),
            arguments,
            {"rows": 2, "threads": 1},
            grid_div_x=["rows / threads"],
            block_size_names=["threads"],
            defines=defines,
        )
        np.testing.assert_array_equal(grid, np.full((2, 3), 212, "i2"), strict=True)
        self.assertEqual((none.shape, base, arguments[0].sum()), ((0,), 10, 6))

    def test_a_python_kernel_keeps_what_is_no_input(self):
        source = 'extern "C" __global__ void add(int* sum, int step) { sum[threadIdx.x] += step; }'
        start = np.zeros(2, "i4")
        add = kernfit.kernelbuilder.PythonKernel(
            "add", source, 2, [start, np.int32(0)], {"block_size_x": 2}, inputs=[False, True]
        )
        np.testing.assert_array_equal([add(start, np.int32(step)) for step in (3, 4)], [[[3, 3]], [[7, 7]]])

    def test_a_cache_serves_until_the_source_changes(self):
        params = {"block_size_x": [32, 64, 128], "work": [1]}
        results, env = self.predict(params, cache="kept", strategy_options={"max_fevals": 2})
        self.assertEqual((len(results), env["mode"], env["strategy"]), (2, "predicted", "bayes"))
        kept = json.loads(Path("kept.json").read_text())
        for entry in kept["cache"].values():
            entry["time"] = 77.0
        for source, cached in ((SCALE, 2), (SCALE + "\n", 0)):
            Path("kept.json").write_text(json.dumps(kept))
            results, _ = self.predict(params, source=source, cache="kept")
            self.assertEqual((len(results), sum(each["time"] == 77 for each in results)), (3, cached))

        kernfit.file_utils.store_output_file("t4", results, params)
        parameters = [{"Name": name, "Values": values} for name, values in params.items()]
        Path("t1.json").write_text(json.dumps({"ConfigurationSpace": {"TuningParameters": parameters}}))
        for recording in ("t4.json", "kept.json"):
            best = kernfit.tune("t1.json", replay=recording)["tasks"][0]["best"]
            self.assertAlmostEqual(best["time_us"], kernfit.util.get_best_config(results)["time"] * 1e3)

    def test_mistakes_are_refused_by_name(self):
        params = {"block_size_x": [32], "work": [1]}
        mistakes = [
            ({"observers": [object()]}, "'observers' is not supported"),
            ({"texmem_args": {"t": X}}, "'texmem_args' is not supported"),
            ({"colour": 1}, "'colour' is not supported"),
            ({"lang": "OpenCL"}, "lang='OpenCL'"),
            ({"strategy": "guess"}, "strategy: 'guess'"),
            ({"strategy_options": {"popsize": 3}}, "'popsize' is not supported"),
            ({"objective": "energy"}, "objective: 'energy'"),
            ({"restrictions": lambda p: False}, "no config meets"),
            ({"restrictions": ["wrok > 1"]}, r"^restrictions\[0\].*wrok"),
            ({"compiler_options": ["--run"]}, r"^compiler_options\[0\]"),
            ({"answer": [X.astype("d"), None, None, None]}, r"answer\[0\] must be an array of 100 float32"),
            ({"arguments": [X, X, 2.0, 100]}, r"arguments\[2\] is a float"),
            ({"arguments": [X[::2]]}, "not contiguous"),
            ({"source": "missing.cu"}, "cannot read 'missing.cu'"),
            ({"cmem_args": {"table": X}, "target": "t4"}, "no variable 'table'"),
        ]
        for options, message in mistakes:
            with self.subTest(message), self.assertRaisesRegex(kernfit.InputError, message):
                self.tune(params, **options)
        with self.assertRaisesRegex(kernfit.Rejected, "(?s)compile_error.*facter"):
            self.tune(params, SCALE.replace("* factor", "* facter"), target="t4")

    def test_a_notebook_gets_one_bar_that_is_updated_in_place(self):
        display = mock.Mock()
        shell = types.SimpleNamespace(get_ipython=lambda: types.SimpleNamespace(kernel=None))
        with mock.patch.dict(sys.modules, {"IPython": shell, "IPython.display": display}):
            kernfit.tune("softmax:m=8,n=8", target="t4", trials=1)
        display.display.assert_called_once()
        self.assertIn("<progress", display.display.call_args.args[0]["text/html"])
        self.assertEqual(display.display.return_value.update.call_args.args[0]["text/html"], "")
        self.assertRegex(self.printed.getvalue(), "^Predicting 1 task")
        self.assertNotIn("progress", self.printed.getvalue())

    def test_ranges_and_further_shapes_become_flags(self):
        flags = {
            "batch": range(1, 33),
            "shape": {"ids": (range(1, 9), 128)},
            "also_shape": [{"a": (1, 3), "b": [2, 3]}, {"a": (4, 3)}],
        }
        self.assertEqual(
            words_of(flags),
            ["--batch=1..32", "--shape=ids=1..8x128", "--also-shape=a=1x3,b=2x3", "--also-shape=a=4x3"],
        )
        with self.assertRaisesRegex(kernfit.InputError, "step of 1"):
            words_of({"batch": range(1, 9, 2)})
