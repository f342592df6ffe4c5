"""Outputs of a graph that are views of its other outputs, as a ViT's pooled token is.

A bundle gives each output its own memory. So it leaves these out, and they are made anew after each run.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class View:
    # The place of an output that is no view itself.
    base: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def of(self, base: torch.Tensor) -> torch.Tensor:
        return base.as_strided(self.shape, self.strides, base.storage_offset() + self.offset)


def _is_plain_view(tensor: torch.Tensor, base: torch.Tensor) -> bool:
    return bool(
        tensor.untyped_storage()._cdata == base.untyped_storage()._cdata
        and base.is_contiguous()
        and (tensor.dtype, tensor.is_neg()) == (base.dtype, base.is_neg())
    )


def views_among(graph: torch.fx.GraphModule, outputs: Sequence[torch.Tensor]) -> dict[int, View]:
    """By place. `outputs` are those of one run in PyTorch."""
    places = {node: place for place, node in enumerate(graph.graph.output_node().args[0])}
    views = {}
    for node, place in places.items():
        output = outputs[place]
        # A second operand, such as an index in a tensor, could move the view from run to run.
        while len(node.all_input_nodes) == 1:
            node = node.all_input_nodes[0]
            if node in places and _is_plain_view(output, base := outputs[places[node]]):
                offset = output.storage_offset() - base.storage_offset()
                views[place] = View(places[node], tuple(output.shape), output.stride(), offset)
    return views
