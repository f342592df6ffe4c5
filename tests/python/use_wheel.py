"""For scripts/try-packages: uses the installed wheel in each of its three ways, without a GPU."""

import sys

import kernfit
import numpy as np
import onnx.parser
import torch

assert kernfit.__file__.startswith(sys.prefix), f"{kernfit.__file__} is not the wheel's"

x = np.arange(4, dtype="f").reshape(2, 2)
model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
    g (float[2, 2] x) => (float y) {
        negative = Neg(x)
        y = Det(negative)
    }""")
session = kernfit.onnxruntime.session(model.SerializeToString(), emulate=True, context="context.onnx")
assert [node.op_type for node in onnx.load("context.onnx").graph.node] == ["EPContext", "Det"]
np.testing.assert_allclose(session.run(None, {"x": x})[0], -2, rtol=1e-5)

module, given = torch.nn.Linear(16, 8).eval(), torch.randn(4, 16)
options = {"emulate": True, "allow_untuned": True, "output": "linear.kfb"}
with torch.no_grad():
    compiled = torch.compile(module, backend="kernfit", options=options)
    torch.testing.assert_close(compiled(given), module(given))
    torch.testing.assert_close(kernfit.Model("linear.kfb", emulate=True)(given)[0], module(given))

source = 'extern "C" __global__ void twice(float* x) { if (threadIdx.x < 4) x[threadIdx.x] *= 2; }'
results, _ = kernfit.tune_kernel("twice", source, 4, [x], {"block_size_x": [32, 64, 2048]}, target="t4")
assert sorted(each["block_size_x"] for each in results) == [32, 64], results
