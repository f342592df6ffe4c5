"""One convolution with bias and ReLU: a kernfit winner beside cuDNN's fastest way."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from graph_timing import LAUNCHES, error_of, time_us
from plan_runner import DTYPES, PlanRunner
from tuning import keys_of

# The relative error, in the L2 norm, that either side may have against FP32.
ERROR_LIMITS = {"f32": 1e-4, "tf32": 2e-3, "f16": 2e-3, "bf16": 1e-2}
# A way of cuDNN's that a quick look finds this much slower than another's cold time is not timed in full.
HOPELESS = 1.25

Convolve = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(frozen=True, order=True)
class Times:
    warm_us: float
    cold_us: float


def _pair(text: str) -> tuple[int, int]:
    values = [int(value) for value in text.split("x")]
    if len(values) > 2:
        raise ValueError(f"cuDNN through PyTorch has no uneven padding such as {text}")
    return values[0], values[-1]


def _warm(launch: Callable[[int], object]) -> Callable[[int], object]:
    return lambda _: launch(0)


def _times_of(launch: Callable[[int], object]) -> Times:
    return Times(time_us(_warm(launch)), time_us(launch, cold=True))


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
        return error_of(output, self._expected, side, ERROR_LIMITS[self._dtype])

    def _cudnn_way(self, convolve: Convolve, layout: torch.memory_format) -> Callable[[int], torch.Tensor]:
        """It takes the number of a copy of the weights."""
        image = self._input.permute(0, 3, 1, 2).clone(memory_format=layout)
        weights = [self._weight.permute(0, 3, 1, 2).clone(memory_format=layout) for _ in range(LAUNCHES)]
        self._error_of(convolve(image, weights[0]), "cuDNN")
        return lambda index: convolve(image, weights[index])

    def time_cudnn(self) -> tuple[Times, str]:
        """Its best warm and its best cold time, and the way that gave the warm one."""
        rest = (self._bias, *self._geometry)
        calls: dict[str, Convolve] = {
            "fused": lambda image, weight: torch.cudnn_convolution_relu(image, weight, *rest),
            "separate": lambda image, weight: torch.conv2d(image, weight, *rest).relu_(),
        }
        layouts = {"nhwc": torch.channels_last, "nchw": torch.contiguous_format}
        ways = {
            f"{layout} {call}": self._cudnn_way(calls[call], layouts[layout])
            for layout in layouts
            for call in calls
        }
        timed: dict[str, Times] = {}
        for quick_us, name in sorted((time_us(_warm(way), replays=1), name) for name, way in ways.items()):
            if all(quick_us < HOPELESS * times.cold_us for times in timed.values()):
                timed[name] = _times_of(ways[name])
        fastest = min(timed, key=lambda name: timed[name])
        return Times(timed[fastest].warm_us, min(times.cold_us for times in timed.values())), fastest

    def time_winner(self, winner: Path) -> tuple[Times, float]:
        """Its times and its error."""
        runner = PlanRunner(winner)
        buffers = runner.buffers({"input": self._input, "weight": self._weight, "bias": self._bias.float()})
        weights = runner.names_of("packed") or ["weight"]
        copies = [buffers | {name: buffers[name].clone() for name in weights} for _ in range(LAUNCHES)]
        times = _times_of(lambda index: runner.run(copies[index]))
        return times, self._error_of(buffers["output"].permute(0, 3, 1, 2), "kernfit")

    def least_bytes(self) -> int:
        # A strided layer with a small filter reads only some of its input.
        pixels = self._expected[:, 0].numel()
        windows = pixels * self._weight[0, ..., 0].numel() * self._input.shape[3]
        elements = min(self._input.numel(), windows) + self._weight.numel() + self._expected.numel()
        return int(elements * self._input.element_size())
