"""kernfit.Model. Lifetimes are tried on the test driver, each in a Python of its own; capture needs a GPU."""

import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import kernfit
import numpy as np
import small_models

WORKLOAD = "softmax:m=512,n=512"
PROGRAMS = Path(os.environ.get("KERNFIT_BUILD", Path(__file__).parents[2] / "build")) / "bin"


class OnTestDriver(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())
        nvrtc = PROGRAMS / "test-nvrtc-13.0"
        kernfit.build(WORKLOAD, f"{self.folder}/m.kfb", target="h100", allow_untuned=True, nvrtc=nvrtc)

    def python(self, script):
        start = "import copy, gc, threading, time, kernfit, numpy\nx = numpy.zeros((512, 512, 1), 'f')\n"
        ended = subprocess.run(
            [sys.executable, "-B", "-c", start + textwrap.dedent(script)],
            cwd=self.folder,
            env=os.environ | {"LD_LIBRARY_PATH": str(PROGRAMS / "test-driver"), "MALLOC_PERTURB_": "165"},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual((ended.returncode, ended.stderr), (0, ""))
        return ended.stdout

    def test_python_exits_while_a_thread_runs_a_model(self):
        for _ in range(10):
            self.python("""
                model = kernfit.Model("m.kfb")
                def serve():
                    while True:
                        model(x)
                threading.Thread(target=serve, daemon=True).start()
                time.sleep(0.05)
                """)

    def test_a_copy_outlives_its_original(self):
        printed = self.python("""
            for duplicate in (copy.copy, copy.deepcopy):
                other = duplicate(kernfit.Model("m.kfb"))
                gc.collect()
                print(other(x)[0].shape)
            """)
        self.assertEqual(printed, "(512, 512, 1)\n" * 2)

    def test_runs_on_a_captured_stream_join_the_callers_graph_in_order(self):
        printed = self.python("""
            import ctypes
            runtime, buffers = kernfit._runtime.runtime_library(), (ctypes.c_void_p * 1)(4096)
            handle = ctypes.c_void_p()
            runtime.kernfit_load(b"m.kfb", 0, ctypes.byref(handle))
            ctypes.CDLL("libcuda.so.1").cuStreamBeginCapture_v2()
            print([runtime.kernfit_run(handle, buffers, buffers, ctypes.c_void_p(8)) for _ in range(3)])
            print(open("edges").read())
            """)
        self.assertEqual(printed, "[0, 0, 0]\n0 1 full\n1 2 full\n\n")

    def test_other_reals_are_converted_and_integers_are_not_taken_for_them(self):
        printed = self.python("""
            model = kernfit.Model("m.kfb")
            for dtype in ("f8", "f2", "i4"):
                try:
                    print(model(x.astype(dtype))[0].dtype)
                except kernfit.InputError as error:
                    print(error)
            """).splitlines()
        self.assertEqual(printed[:2], ["float32"] * 2)
        self.assertIn("must be f32 [512, 512, 1], not i32", printed[2])

    def test_a_device_is_a_number_or_a_name(self):
        printed = self.python("""
            for device in (0, "0", "cuda", "CUDA:0", numpy.int64(0), "cuda:3", "cpu", -1, 2**32, 0.5, None):
                try:
                    print(len(kernfit.Model("m.kfb", device).inputs))
                except Exception as error:
                    print(error)
            """).splitlines()
        self.assertEqual(printed[:6], ["1"] * 5 + ["there is no GPU 3: the driver sees 1"])
        self.assertEqual(["such as 'cuda:0'" in line for line in printed[6:]], [True] * 5)


class Gpu(unittest.TestCase):
    def setUp(self):
        try:
            import torch

            self.torch = torch
            torch.zeros(1, device="cuda")
        except (ImportError, AssertionError, RuntimeError):
            if os.environ.get("KERNFIT_REQUIRE_GPU"):
                raise
            self.skipTest("this test needs a GPU and PyTorch")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def load(self, write_model, **flags):
        write_model(self.folder / "m.onnx")
        kernfit.build(self.folder / "m.onnx", self.folder / "m.kfb", allow_untuned=True, **flags)
        model = kernfit.Model(self.folder / "m.kfb", "cuda:0")
        return model, self.torch.rand(model.inputs[0].shape, device="cuda")

    def test_a_model_replays_inside_a_torch_graph(self):
        torch = self.torch
        for write_model in (small_models.classifier, small_models.transformer):
            model, given = self.load(write_model, dtype="f16")
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                # The runs come after PyTorch's work, before more of it, and one after the other.
                result = model(given * 2)[0] + model(given - 1)[0]
            for _ in range(20):
                given.normal_()
                expected = model(given * 2)[0] + model(given - 1)[0]
                graph.replay()
                self.assertTrue(torch.equal(result, expected))
            self.assertTrue(np.isfinite(result.cpu().numpy()).all() and result.std() > 0)

    def test_a_run_on_another_stream_waits_for_its_input(self):
        torch = self.torch
        model, given = self.load(small_models.classifier)
        stream, out = torch.cuda.Stream(), model(given)
        for _ in range(3):
            fresh = torch.rand_like(given)
            expected = model(fresh)[0]
            torch.cuda._sleep(10**7)
            given.copy_(fresh)
            model(given, out=out, stream=stream.cuda_stream)
            torch.cuda.synchronize()
            self.assertTrue(torch.equal(out[0], expected))

    def test_an_output_with_a_count_is_captured_untrimmed(self):
        torch = self.torch
        model, given = self.load(small_models.detector)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            with self.assertRaisesRegex(kernfit.InputError, "being captured"):
                model(given)
            whole = model(given, trim=False)
        given.normal_()
        graph.replay()
        for captured, trimmed in zip(whole, model(given), strict=True):
            self.assertTrue(torch.equal(captured[tuple(map(slice, trimmed.shape))], trimmed))
