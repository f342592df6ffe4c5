#!/usr/bin/env python3
"""Appends NMS to a detector, runs it on a photo, and checks that kernfit keeps ONNX Runtime's boxes.

The model's outputs are scores [1, boxes, classes] and boxes [1, boxes, 4]. Other flags, such as --emulate,
go to `kernfit run`.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, version_converter
from PIL import Image
from tuning import benchmark_parser


def with_nms(path: Path, threshold: float) -> onnx.ModelProto:
    """The first class is the background."""
    model = onnx.load(path)
    if model.opset_import[0].version < 11:
        model = version_converter.convert_version(model, 11)
    graph = model.graph
    scores, boxes = (output.name for output in graph.output)
    constants = {
        "one": [1],
        "end": [1 << 30],
        "most": [200],
        "iou": np.float32([0.3]),
        "least": np.float32([threshold]),
        "column": 2,
    }
    graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    )
    graph.node.append(helper.make_node("Transpose", [scores], ["by_class"], perm=[0, 2, 1]))
    graph.node.append(helper.make_node("Slice", ["by_class", "one", "end", "one"], ["objects"]))
    graph.node.append(
        helper.make_node("NonMaxSuppression", [boxes, "objects", "most", "iou", "least"], ["kept"])
    )
    graph.node.append(helper.make_node("Gather", ["kept", "column"], ["which"], axis=1))
    graph.node.append(helper.make_node("Gather", [boxes, "which"], ["kept_boxes"], axis=1))
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in ("kept", "kept_boxes"))
    model.ir_version = max(model.ir_version, 6)
    return model


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--threshold", type=float, default=0.7)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/model.onnx"
        onnx.save(with_nms(arguments.model, arguments.threshold), model)
        onnxruntime.set_default_logger_severity(3)
        session = onnxruntime.InferenceSession(model)
        port = session.get_inputs()[0]
        photo = np.float32(Image.open(arguments.photo).convert("RGB").resize(port.shape[:1:-1]))
        image = (photo.transpose(2, 0, 1)[None] - 127) / 128
        np.save(f"{folder}/image.npy", image)
        files = [f"--input={folder}/image.npy", f"--output={folder}", f"--log={arguments.log}"]
        subprocess.run([arguments.kernfit, "run", model, *files, *flags], check=True)
        *_, kept, boxes = session.run(None, {port.name: image})
        if len(kept) == 0 or not np.array_equal(np.load(f"{folder}/2.npy"), kept):
            raise SystemExit(
                f"ONNX Runtime keeps {kept[:, 2]}, and kernfit {np.load(f'{folder}/2.npy')[:, 2]}"
            )
        error = np.abs(np.load(f"{folder}/3.npy") - boxes).max()
        print(f"The same {len(kept)} boxes are kept; their corners differ by at most {error:.1e}.")


if __name__ == "__main__":
    main()
