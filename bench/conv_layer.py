"""One convolution with bias and ReLU: a kernfit winner beside cuDNN's fastest way."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from graph_timing import LAUNCHES, time_us
from plan_runner import DTYPES, PlanRunner
from tuning import keys_of

# The relative error, in the L2 norm, that either side may have against FP32.
ERROR_LIMITS = {"f32": 1e-4, "tf32": 2e-3, "f16": 2e-3, "bf16": 1e-2}

Convolve = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Times:
    ours_us: float
    cudnn_us: float
    cudnn_way: str
    ours_cold_us: float
    cudnn_cold_us: float
    error: float
    bytes: int


def _pair(text: str) -> tuple[int, int]:
    values = [int(value) for value in text.split("x")]
    if len(values) > 2:
        raise ValueError(f"cuDNN through PyTorch has no uneven padding such as {text}")
    return values[0], values[-1]


class ConvLayer:
    def __init__(self, workload: str) -> None:
        keys = keys_of(workload)
        n, c, h, w, k, r, s, groups = (int(keys[key]) for key in (*"nchwkrs", "groups"))
        self._dtype = keys["dtype"]
        self._geometry = (_pair(keys["stride"]), _pair(keys["pad"]), _pair(keys["dilation"]), groups)
        random = partial(torch.randn, device="cuda", dtype=DTYPES[self._dtype])
        self._input = random(n, h, w, c)
        self._weight = random(k, r, s, c // groups) / (r * s * c // groups) ** 0.5
        self._bias = random(k)

        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = False
        as_f32 = [tensor.permute(0, 3, 1, 2).float() for tensor in (self._input, self._weight)]
        self._expected = torch.conv2d(*as_f32, self._bias.float(), *self._geometry).relu()
        torch.backends.cudnn.allow_tf32 = self._dtype == "tf32"
        torch.backends.cudnn.benchmark = True

    def _error_of(self, output: torch.Tensor, side: str) -> float:
        error = float((output.float() - self._expected).norm() / self._expected.norm())
        if not error <= ERROR_LIMITS[self._dtype]:
            raise RuntimeError(f"{side} is off by {error:.2e}")
        return error

    def _time_cudnn(self, convolve: Convolve, layout: torch.memory_format) -> tuple[float, float]:
        image = self._input.permute(0, 3, 1, 2).clone(memory_format=layout)
        weights = [self._weight.permute(0, 3, 1, 2).clone(memory_format=layout) for _ in range(LAUNCHES)]
        self._error_of(convolve(image, weights[0]), "cuDNN")
        warm = time_us(lambda _: convolve(image, weights[0]))
        return warm, time_us(lambda index: convolve(image, weights[index]), cold=True)

    def _cudnn_ways(self) -> dict[str, tuple[float, float]]:
        rest = (self._bias, *self._geometry)
        calls: dict[str, Convolve] = {
            "fused": lambda image, weight: torch.cudnn_convolution_relu(image, weight, *rest),
            "separate": lambda image, weight: torch.conv2d(image, weight, *rest).relu_(),
        }
        layouts = {"nhwc": torch.channels_last, "nchw": torch.contiguous_format}
        return {
            f"{layout} {call}": self._time_cudnn(calls[call], layouts[layout])
            for layout in layouts
            for call in calls
        }

    def compare(self, winner: Path) -> Times:
        runner = PlanRunner(winner)
        buffers = runner.buffers({"input": self._input, "weight": self._weight, "bias": self._bias.float()})
        copies = [buffers | {"packed_weight": buffers["packed_weight"].clone()} for _ in range(LAUNCHES)]
        warm = time_us(lambda _: runner.run(buffers))
        cold = time_us(lambda index: runner.run(copies[index]), cold=True)
        error = self._error_of(buffers["output"].permute(0, 3, 1, 2), "kernfit")

        ways = self._cudnn_ways()
        fastest = min(ways, key=lambda way: ways[way][0])
        # A strided layer with a small filter reads only some of its input.
        windows = buffers["output"][..., 0].numel() * self._weight[0, ..., 0].numel() * self._input.shape[3]
        elements = min(self._input.numel(), windows) + self._weight.numel() + buffers["output"].numel()
        return Times(
            ours_us=warm,
            cudnn_us=ways[fastest][0],
            cudnn_way=fastest,
            ours_cold_us=cold,
            cudnn_cold_us=min(times[1] for times in ways.values()),
            error=error,
            bytes=elements * self._input.element_size(),
        )
