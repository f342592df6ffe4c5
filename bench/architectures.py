"""Public architectures at full size, with random weights, exported as their users export them.

They were chosen by popularity. `ARCHITECTURES` gives each one's maker and whether it goes through PyTorch's
default exporter or the older one, which traces.
"""

import math
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

# The anchors that an Ultralytics detector is given above its threshold of 0.25.
CANDIDATES = 600


@dataclass
class Exported:
    """`module(*inputs.values())` gives the outputs of the ONNX file, in order."""

    module: Callable[..., Any]
    inputs: dict[str, Tensor]
    # Whether the outputs are a list of detections, whose order a rounding may change.
    detects: bool = False
    # The boxes above the score threshold.
    candidates: int = 0


def randomise(model: nn.Module, run: Callable[[], object]) -> None:
    """With their own initial weights, some convolutional models give a constant, and others overflow f16."""
    done = set()

    def measure_statistics(norm: Any, inputs: tuple[Tensor]) -> None:  # noqa: ANN401
        channels = inputs[0].transpose(0, 1).flatten(1)
        norm.weight.uniform_(0.5, 1)
        norm.bias.normal_(0.5, 0.2)
        if channels.shape[1] > 16:
            norm.running_mean.copy_(channels.mean(1))
            norm.running_var.copy_(channels.var(1) + 0.1)

    def scale_to_one(layer: Any, inputs: tuple[Tensor]) -> None:  # noqa: ANN401
        if layer in done or not layer.weight.requires_grad:
            return
        done.add(layer)
        layer.weight.normal_()
        layer.weight /= layer.forward(*inputs).std().nan_to_num(1).clamp(min=1)

    hooks = {nn.modules.batchnorm._BatchNorm: measure_statistics, nn.Linear: scale_to_one}
    hooks[nn.modules.conv._ConvNd] = scale_to_one
    handles = [
        module.register_forward_pre_hook(hook)
        for module in model.modules()
        for kind, hook in hooks.items()
        if isinstance(module, kind)
    ]
    for name, parameter in model.named_parameters():
        if name.endswith(("layer_scale", "gamma")):
            parameter.uniform_(0.1, 0.5)
    run()
    for handle in handles:
        handle.remove()


def save(exported: Exported, path: Path, dynamo: bool, open_axes: int = 0, **options: Any) -> Exported:  # noqa: ANN401
    """The first `open_axes` axes of each input stay symbolic."""
    names = list(exported.inputs)
    axes = dict(enumerate(("batch", "sequence")[:open_axes]))
    if axes and dynamo:
        options["dynamic_shapes"] = (tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for _ in names),)
    elif axes:
        options["dynamic_axes"] = dict.fromkeys(names, axes)
    inputs = tuple(exported.inputs.values())
    torch.onnx.export(
        exported.module, inputs, path, input_names=names, dynamo=dynamo, verbose=False, **options
    )
    return exported


class Tensors(nn.Module):  # type: ignore[misc]
    """Takes its inputs in order, and keeps the named outputs."""

    def __init__(self, model: nn.Module, names: list[str], outputs: list[Any], **fixed: object) -> None:
        super().__init__()
        self.model, self.names, self.outputs, self.fixed = model, names, outputs, fixed
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.names, inputs, strict=True)), **self.fixed)
        return tuple((result[0] if isinstance(result, list) else result)[key] for key in self.outputs)


def ultralytics(name: str, path: Path, _dynamo: bool, nms: bool = False) -> Exported:
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    from ultralytics import RTDETR, YOLO
    from ultralytics.engine.exporter import NMSModel

    yolo = (RTDETR if name.startswith("rtdetr") else YOLO)(f"{name}.yaml")
    model, image = yolo.model.eval(), torch.rand(1, 3, 640, 640)
    randomise(model, lambda: model(image))
    head = model.model[-1]
    if name.startswith("rtdetr"):
        # Large random moves of the boxes amplify roundings, until ONNX Runtime disagrees with PyTorch.
        for part, weight in head.named_parameters():
            if "bbox_head" in part or part.endswith("sampling_offsets.weight"):
                weight *= 0.1
    if nms:
        for branch in head.cv3:
            branch[-1].bias.zero_()
        scores = model(image)[0]
        scores = (scores[0] if isinstance(scores, tuple) else scores)[0, 4 : 4 + head.nc].amax(0).logit()
        shift = math.log(0.25 / 0.75) - scores.topk(CANDIDATES + 1).values[-2:].mean()
        for branch in head.cv3:
            branch[-1].bias += shift
    exporters: list[Any] = []
    yolo.add_callback("on_export_end", exporters.append)
    model.yaml_file = model.pt_path = str(path.with_suffix(".pt"))
    with torch.enable_grad():
        shutil.move(yolo.export(format="onnx", device="cpu", **({"nms": True} if nms else {})), path)
    fused = exporters[0].model.eval()
    module = NMSModel(fused, exporters[0].args) if nms else fused
    detects = nms or exporters[0].metadata.get("end2end", False) or name.startswith("rtdetr")
    return Exported(module, {"images": image}, detects, CANDIDATES if nms else 0)


def torchvision_model(
    name: str, path: Path, dynamo: bool, shape: tuple[int, ...] = (3, 224, 224)
) -> Exported:
    import torchvision

    segments = name in torchvision.models.list_models(torchvision.models.segmentation)
    model = torchvision.models.get_model(name, **({"weights_backbone": None} if segments else {})).eval()
    image = torch.randn(2, *shape)
    randomise(model, lambda: model(image))
    return save(
        Exported(Tensors(model, ["x"], ["out"]) if segments else model, {"input": image}), path, dynamo
    )


def torchvision_detector(name: str, path: Path, dynamo: bool, side: int = 800) -> Exported:
    import torchvision
    from torchvision.ops import boxes

    model = torchvision.models.get_model(name, weights_backbone=None).eval()
    image = torch.rand(1, 3, side, side)
    randomise(model, lambda: model(image))
    keys = ["boxes", "scores", "labels"] + (["masks"] if name.startswith("mask") else [])
    module = Tensors(model, ["images"], keys)
    counts: list[int] = []
    batched_nms = boxes.batched_nms
    boxes.batched_nms = lambda given, *rest: (counts.append(len(given)), batched_nms(given, *rest))[1]  # type: ignore[func-returns-value]
    module(image)
    boxes.batched_nms = batched_nms
    return save(Exported(module, {"images": image}, True, counts[-1]), path, dynamo, opset_version=17)


def timm_model(name: str, path: Path, dynamo: bool) -> Exported:
    import timm

    model = timm.create_model(name).eval()
    image = torch.randn(2, *model.default_cfg["input_size"])
    randomise(model, lambda: model(image))
    return save(Exported(model, {"input": image}), path, dynamo)


def transformer(kind: str, path: Path, dynamo: bool, takes: str = "text", **config: object) -> Exported:
    """`kind` is a class of transformers, with its default size unless `config` gives a published one."""
    import transformers

    make = getattr(transformers, kind)
    model = make(make.config_class(**config)).eval()
    model = model.encoder if kind == "WhisperModel" else model
    if takes == "text":
        # A padded batch.
        mask = (torch.arange(128) < torch.tensor([[128], [77]])).long()
        inputs = {"input_ids": torch.randint(5, 1000, (2, 128)), "attention_mask": mask}
    else:
        name, _, shape = takes.partition("=")
        inputs = {name: torch.randn(*map(int, shape.split("x")))}
    cache = {"use_cache": False} if getattr(model.config, "use_cache", False) else {}
    module = Tensors(model, list(inputs), [0], **cache)
    if any(isinstance(part, nn.Conv2d) for part in model.modules()):
        randomise(model, lambda: module(*inputs.values()))
    return save(Exported(module, inputs), path, dynamo, 2 if takes == "text" else 0)


IMAGES = "pixel_values=2x3x224x224"
MINILM: dict[str, Any] = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
FLAN_T5_SMALL: dict[str, Any] = {
    "d_ff": 1024,
    "num_layers": 8,
    "num_heads": 6,
    "feed_forward_proj": "gated-gelu",
}
SMOLLM2_135M: dict[str, Any] = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
DEBERTA_V3_BASE: dict[str, Any] = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "relative_attention": True,
    "position_buckets": 256,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
}

Maker = Callable[[Path, bool], Exported]
ARCHITECTURES: dict[str, tuple[Maker, bool]] = {
    "yolov8n": (partial(ultralytics, "yolov8n"), False),
    "yolov8n-nms": (partial(ultralytics, "yolov8n", nms=True), False),
    "yolo11n": (partial(ultralytics, "yolo11n"), False),
    "yolo11n-seg-nms": (partial(ultralytics, "yolo11n-seg", nms=True), False),
    "yolo11n-pose-nms": (partial(ultralytics, "yolo11n-pose", nms=True), False),
    "yolo11n-obb-nms": (partial(ultralytics, "yolo11n-obb", nms=True), False),
    "yolo26n": (partial(ultralytics, "yolo26n"), False),
    "rtdetr-l": (partial(ultralytics, "rtdetr-l"), False),
    "ssdlite320": (partial(torchvision_detector, "ssdlite320_mobilenet_v3_large", side=320), False),
    "ssd300": (partial(torchvision_detector, "ssd300_vgg16", side=300), False),
    "retinanet": (partial(torchvision_detector, "retinanet_resnet50_fpn"), False),
    "faster_rcnn": (partial(torchvision_detector, "fasterrcnn_resnet50_fpn"), False),
    "mask_rcnn": (partial(torchvision_detector, "maskrcnn_resnet50_fpn"), False),
    "resnet50": (partial(torchvision_model, "resnet50"), True),
    "vgg16": (partial(torchvision_model, "vgg16"), False),
    "mobilenet_v2": (partial(torchvision_model, "mobilenet_v2"), False),
    "efficientnet_b0": (partial(torchvision_model, "efficientnet_b0"), True),
    "densenet121": (partial(torchvision_model, "densenet121"), False),
    "inception_v3": (partial(torchvision_model, "inception_v3", shape=(3, 299, 299)), True),
    "shufflenet_v2": (partial(torchvision_model, "shufflenet_v2_x1_0"), False),
    "convnext_tiny": (partial(torchvision_model, "convnext_tiny"), True),
    "vit_b_16": (partial(torchvision_model, "vit_b_16"), True),
    "swin_t": (partial(torchvision_model, "swin_t"), True),
    "deeplabv3": (partial(torchvision_model, "deeplabv3_resnet50", shape=(3, 520, 520)), False),
    "r3d_18": (partial(torchvision_model, "r3d_18", shape=(3, 16, 112, 112)), True),
    "mobilenetv3_small": (partial(timm_model, "mobilenetv3_small_100"), True),
    "efficientnetv2_s": (partial(timm_model, "tf_efficientnetv2_s"), False),
    "convnextv2_nano": (partial(timm_model, "convnextv2_nano"), False),
    "deit_small": (partial(timm_model, "deit_small_patch16_224"), False),
    "swin_tiny": (partial(timm_model, "swin_tiny_patch4_window7_224"), False),
    "mobilevit_s": (partial(timm_model, "mobilevit_s"), True),
    "eva02_small": (partial(timm_model, "eva02_small_patch14_224"), True),
    "bert": (partial(transformer, "BertModel"), True),
    "minilm": (partial(transformer, "BertModel", **MINILM), False),
    "distilbert": (partial(transformer, "DistilBertModel"), False),
    "roberta": (partial(transformer, "RobertaModel"), True),
    "mpnet": (partial(transformer, "MPNetModel"), False),
    "deberta_v3": (partial(transformer, "DebertaV2Model", **DEBERTA_V3_BASE), False),
    "modernbert": (partial(transformer, "ModernBertModel"), True),
    "gpt2": (partial(transformer, "GPT2Model"), True),
    "smollm2": (partial(transformer, "LlamaModel", **SMOLLM2_135M), True),
    "flan_t5_encoder": (partial(transformer, "T5EncoderModel", **FLAN_T5_SMALL), False),
    "clip_text": (partial(transformer, "CLIPTextModel", max_position_embeddings=128), False),
    "clip_vision": (partial(transformer, "CLIPVisionModel", takes=IMAGES), True),
    "dinov2": (partial(transformer, "Dinov2Model", takes=IMAGES), True),
    "segformer": (partial(transformer, "SegformerForSemanticSegmentation", takes=IMAGES), False),
    "whisper_encoder": (partial(transformer, "WhisperModel", takes="input_features=1x80x3000"), True),
    "wav2vec2": (partial(transformer, "Wav2Vec2Model", takes="input_values=1x80000"), False),
}


def export(name: str, path: Path) -> Exported:
    torch.manual_seed(0)
    make, dynamo = ARCHITECTURES[name]
    with torch.no_grad():
        return make(path, dynamo)
