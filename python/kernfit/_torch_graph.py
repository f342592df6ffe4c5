"""One graph of torch.compile as a bundle, for given shapes and weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from kernfit._compile import compile
from kernfit._errors import Rejected
from kernfit._torch_views import views_among
from kernfit._torch_weights import WatchedWeights

# Far above what 16-bit types cost. It catches overflow and a wrong export, and is no test of accuracy.
_MOST_RELATIVE_ERROR = 0.25
_ALIGNMENT = 16


class _Frozen(torch.nn.Module):  # type: ignore[misc]
    """The graph with all but its inputs bound, so that the exporter takes the weights for constants."""

    def __init__(
        self,
        graph: torch.fx.GraphModule,
        arguments: Sequence[Any],
        inputs: Sequence[int],
        outputs: Sequence[int],
    ) -> None:
        super().__init__()
        self.graph, self.inputs, self.outputs = graph, inputs, outputs
        self.numbers = [None if torch.is_tensor(argument) else argument for argument in arguments]
        for index, argument in enumerate(arguments):
            if torch.is_tensor(argument) and index not in inputs:
                self.register_buffer(f"weight_{index}", argument.detach())

    def forward(self, *inputs: torch.Tensor) -> object:
        arguments = [getattr(self, f"weight_{index}", number) for index, number in enumerate(self.numbers)]
        for index, tensor in zip(self.inputs, inputs, strict=True):
            arguments[index] = tensor
        results = self.graph(*arguments)
        return tuple(results[index] for index in self.outputs)


def _random_state(gpus: list[int]) -> list[list[int]]:
    return [state.tolist() for state in (torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus))]


def _copy_of(tensor: torch.Tensor) -> torch.Tensor:
    # A tensor that is made in inference mode has no version.
    with torch.inference_mode(False):
        return tensor.detach().clone().requires_grad_(tensor.requires_grad)


def _storages_of(tensors: Sequence[torch.Tensor]) -> set[int]:
    return {tensor.untyped_storage()._cdata for tensor in tensors}


def _rehearse(graph: torch.fx.GraphModule, arguments: Sequence[Any], device: torch.device) -> Sequence[Any]:
    """Runs the graph in PyTorch on copies. Raises Rejected for what it does that a bundle cannot."""
    copies = [_copy_of(each) if torch.is_tensor(each) else each for each in arguments]
    pairs = [pair for pair in zip(arguments, copies, strict=True) if torch.is_tensor(pair[0])]
    versions = [copy._version for _, copy in pairs]
    gpus = [device.index] if device.type == "cuda" else []
    has_grad = torch.is_grad_enabled()
    with torch.random.fork_rng(gpus), torch.set_grad_enabled(has_grad):
        state = _random_state(gpus)
        outputs: Sequence[Any] = graph(*copies)
        if _random_state(gpus) != state:
            raise Rejected("it draws random numbers, as dropout does unless the module is in eval mode")
        if torch.is_grad_enabled() != has_grad:
            raise Rejected("it switches gradients on or off")
    if not outputs or not all(torch.is_tensor(output) and output.device == device for output in outputs):
        raise Rejected(f"its results are not all tensors on {device}")
    if any(output.requires_grad for output in outputs):
        raise Rejected("its outputs need gradients; call it under torch.no_grad()")
    for (given, copy), version in zip(pairs, versions, strict=True):
        # Batch norm updates its statistics without a new version.
        if copy._version != version or not bool(
            ((copy == given) | ((copy != copy) & (given != given))).all()
        ):
            raise Rejected("it changes an input or a buffer in place")
    if _storages_of(outputs) & _storages_of([copy for _, copy in pairs]):
        raise Rejected("an output shares its memory with an input")
    return outputs


def _require_agreement(results: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> None:
    for result, wanted in zip(results, expected, strict=True):
        if result.shape != wanted.shape:
            raise Rejected(f"the bundle gives the shape {list(result.shape)} for {list(wanted.shape)}")
        if wanted.is_floating_point():
            finite = wanted.isfinite()
            error, size = (result[finite].double() - wanted[finite]).norm(), wanted[finite].double().norm()
            if not error <= _MOST_RELATIVE_ERROR * size + 1e-6:
                raise Rejected(f"the bundle's output is off by {error / size:.2g} of its norm")


def _as_input(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_contiguous() and tensor.data_ptr() % _ALIGNMENT == 0:
        return tensor.detach() if tensor.requires_grad else tensor
    return tensor.detach().clone(memory_format=torch.contiguous_format)


class BundledGraph:
    """`inputs` and `weights` are places among the graph's arguments. Raises if it cannot be built."""

    def __init__(
        self,
        graph: torch.fx.GraphModule,
        arguments: Sequence[Any],
        inputs: Sequence[int],
        weights: Sequence[int],
        options: Mapping[str, Any],
    ) -> None:
        devices = {argument.device for argument in arguments if torch.is_tensor(argument)}
        kind = "cpu" if options.get("emulate") else "cuda"
        if not inputs:
            raise Rejected("it has no input but weights")
        if len(devices) != 1 or (device := next(iter(devices))).type != kind:
            raise Rejected(
                f"its tensors are on {' and '.join(sorted(map(str, devices)))}, not all on one {kind} device"
            )
        if torch.is_autocast_enabled(kind):
            raise Rejected("autocast is on; give the back end a dtype instead")
        if next(graph.parameters(), None) is not None or next(graph.buffers(), None) is not None:
            raise Rejected("it holds weights that are not among its arguments")
        expected = _rehearse(graph, arguments, device)
        self._views = views_among(graph, expected)
        self._outputs = [index for index in range(len(expected)) if index not in self._views]
        if len(_storages_of(expected)) < len(self._outputs):
            raise Rejected("two outputs share their memory, and neither is a fixed view of the other")
        examples = [_as_input(arguments[index]) for index in inputs]
        self._model = compile(_Frozen(graph, arguments, inputs, self._outputs), examples, **options)
        if len(self._model.outputs) != len(self._outputs):
            raise Rejected(f"the exporter gives {len(self._model.outputs)} outputs for {len(self._outputs)}")
        for view in self._views.values():
            if self._model.outputs[self._outputs.index(view.base)].open_axis is not None:
                raise Rejected("an output is a view of one whose size depends on the data")
        places = {f"input_{position}": index for position, index in enumerate(inputs)}
        self._inputs = [places[tensor.name] for tensor in self._model.inputs]
        self._dtypes = [expected[index].dtype for index in self._outputs]
        _require_agreement(self.run(arguments), expected)
        self.weights = WatchedWeights([arguments[index] for index in weights])

    def run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        results = self._model.run(*[_as_input(arguments[index]) for index in self._inputs])
        results = [
            result if result.dtype == dtype else result.to(dtype)
            for result, dtype in zip(results, self._dtypes, strict=True)
        ]
        if not self._views:
            return results
        by_place = dict(zip(self._outputs, results, strict=True))
        by_place |= {place: view.of(by_place[view.base]) for place, view in self._views.items()}
        return [by_place[place] for place in sorted(by_place)]
