"""Runs the command line on models in ONNX's text syntax."""

import json
import subprocess

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from kernfit._install import installed
from test_deploy import InFolder


class OnTextModels(InFolder):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(0)
        onnxruntime.set_default_logger_severity(3)

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def save(self, text, opset=17, **weights):
        domains = f'["" : {opset}, "com.microsoft" : 1, "local" : 1]'
        model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {domains}>\n{text}")
        for name, value in weights.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        for node in model.graph.node:
            node.name = node.output[0]
        onnx.save(model, self.model)
        self.is_compiled = False
        return model

    def kernfit(self, *words, status=0):
        done = subprocess.run([installed("bin/kernfit"), *map(str, words)], capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        self.errors = done.stderr
        return json.loads(done.stdout) if "--json" in words else done.stdout

    def refusal(self, *words, status=2):
        self.kernfit(*words, status=status)
        return self.errors

    def outputs(self, inputs, *flags, work=None):
        np.savez("inputs.npz", **inputs)
        files = ["--input", "inputs.npz", "--output", "out"]
        result = self.kernfit("run", work or self.model, "--emulate", *files, *flags, "--json")
        return [np.load(output["file"]) for output in result["outputs"]]

    def assert_compiles(self, inputs, *flags):
        """The emulator compiles for the host, and so takes code that NVRTC refuses."""
        shapes = [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in inputs.items() if x.shape]
        target = ["--target", "jetson-nano", "--allow-untuned"]
        self.kernfit("build", self.model, "-o", "compiled.kfb", *target, *(flags or shapes))
        self.is_compiled = True

    def assert_as_onnx_runtime(self, inputs, *flags, limit=1e-5, work=None):
        if work is None and not self.is_compiled:
            self.assert_compiles(inputs, *flags)
        expected = onnxruntime.InferenceSession(self.model).run(None, inputs)
        for found, wanted in zip(self.outputs(inputs, *flags, work=work), expected, strict=True):
            self.assertEqual((found.dtype, found.shape), (wanted.dtype, wanted.shape))
            self.assertTrue(np.isfinite(found).all())
            np.testing.assert_allclose(found, wanted, rtol=0, atol=limit * np.abs(wanted).max(initial=0))
        return expected

    def workloads(self, *flags):
        return [task["workload"] for task in self.kernfit("tasks", self.model, *flags, "--json")["tasks"]]
