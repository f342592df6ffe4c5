"""The back end "kernfit" of torch.compile. PyTorch finds it through an entry point."""

import operator
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from kernfit._errors import InputError
from kernfit._torch_graph import BundledGraph

# Each build takes seconds or more, so past these PyTorch is the faster way.
_MOST_SHAPES = 8
_MOST_BUILDS_FOR_A_SHAPE = 4


def _is_weight(node: torch.fx.Node, example: object) -> bool:
    """A wrong guess costs only speed: an input may be anything, and a weight is watched."""
    if not torch.is_tensor(example):
        return False
    return isinstance(example, torch.nn.Parameter) or "_buffers_" in node.name


def _picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    if len(places) > 1:
        return operator.itemgetter(*places)
    return lambda arguments: [arguments[place] for place in places]


class _Dispatcher:
    """Builds on the first call, which has real tensors and is outside PyTorch's tracing.

    PyTorch passes weights as arguments, and uses one graph for all modules of a class and, with dynamic
    shapes, for many shapes. A bundle is for one of each.
    """

    def __init__(
        self, graph: torch.fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any]
    ) -> None:
        self._graph, self._options = graph, options
        nodes = [node for node in graph.graph.nodes if node.op == "placeholder"]
        self._weights = [i for i, pair in enumerate(zip(nodes, examples, strict=True)) if _is_weight(*pair)]
        self._inputs = [
            i for i, each in enumerate(examples) if torch.is_tensor(each) and i not in self._weights
        ]
        # Dynamic sizes arrive as numbers. All else about the shapes is in PyTorch's guards.
        self._numbers_in = _picker([i for i, each in enumerate(examples) if not torch.is_tensor(each)])
        self._weights_in = _picker(self._weights)
        # By module and sizes. None where PyTorch runs the graph.
        self._bundles: dict[tuple[object, ...], BundledGraph | None] = {}
        self._builds: Counter[tuple[object, ...]] = Counter()
        self._has_warned = False
        self._is_refused = False

    def __call__(self, *arguments: Any) -> Any:  # noqa: ANN401
        module = id(arguments[self._weights[0]]) if self._weights else 0
        key = (module, *self._numbers_in(arguments))
        if key not in self._bundles and not self._is_refused:
            self._build(key, arguments)
        while bundle := self._bundles.get(key):
            try:
                results = bundle.run(arguments)
            except InputError as error:
                # Such as more boxes than the bundle has room for.
                self._warn(error)
                break
            # The GPU is busy with the run by now, so this check adds nothing to the call's latency.
            if bundle.weights.are_in(self._weights_in(arguments)):
                return results
            self._build(key, arguments)
        return self._graph(*arguments)

    def _build(self, key: tuple[object, ...], arguments: Sequence[Any]) -> None:
        if key not in self._bundles and self._weights:
            weakref.finalize(arguments[self._weights[0]], _forget, weakref.ref(self), key)
        self._bundles[key] = None
        self._builds[key] += 1
        if self._builds[key] > _MOST_BUILDS_FOR_A_SHAPE:
            self._warn("its weights keep changing, and each change needs a new bundle")
        elif sum(other[0] == key[0] for other in self._bundles) > _MOST_SHAPES:
            self._warn(f"it has more than {_MOST_SHAPES} shapes, and each needs a bundle")
        else:
            try:
                self._bundles[key] = BundledGraph(
                    self._graph, arguments, self._inputs, self._weights, self._options
                )
            # Whatever fails, PyTorch can still run the graph, and raises what is the caller's fault.
            except Exception as error:
                self._is_refused = not any(self._bundles.values())
                self._warn(error)

    def _warn(self, cause: object) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"kernfit leaves a graph to PyTorch: {cause}", stacklevel=1)

    def forget(self, key: tuple[object, ...]) -> None:
        self._bundles.pop(key, None)
        del self._builds[key]


def _forget(reference: "weakref.ref[_Dispatcher]", key: tuple[object, ...]) -> None:
    """A bundle's memory goes with its module."""
    if dispatcher := reference():
        dispatcher.forget(key)


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are the keywords of kernfit.compile."""
    if mode is not None:
        raise InputError(
            f"mode={mode!r} is for PyTorch's own back end; kernfit takes options={{'time': '5m'}}"
        )
    return _Dispatcher(graph, example_inputs, dict(options or {})).__call__
