"""A PyTorch module as an ONNX file, through PyTorch's own exporter."""

import importlib.util
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from kernfit._errors import BrokenEnvironment, InputError, Rejected


class _InOrder(torch.nn.Module):  # type: ignore[misc]
    """Takes by position what the module takes by name, so that the file's inputs have the caller's order."""

    def __init__(self, module: torch.nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.module, self.names = module, names

    def forward(self, *inputs: torch.Tensor) -> object:
        return self.module(**dict(zip(self.names, inputs, strict=True)))


@contextmanager
def _in_eval_mode(module: torch.nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    try:
        for part, _ in modes:
            part.training = False
        yield
    finally:
        for part, mode in modes:
            part.training = mode


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, which the caller never asked for."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def export(module: Any, examples: Sequence[torch.Tensor] | Mapping[str, torch.Tensor], path: Path) -> None:  # noqa: ANN401
    tensors = list(examples.values() if isinstance(examples, Mapping) else examples)
    if not isinstance(module, torch.nn.Module) or not tensors or not all(map(torch.is_tensor, tensors)):
        raise InputError("a torch.nn.Module needs example_inputs, as PyTorch's tensors")
    if not importlib.util.find_spec("onnxscript"):
        raise BrokenEnvironment("PyTorch's exporter needs onnxscript: pip install 'kernfit[torch]'")
    names = list(examples) if isinstance(examples, Mapping) else [f"input_{i}" for i in range(len(tensors))]
    whole = _InOrder(module, names) if isinstance(examples, Mapping) else module
    with _in_eval_mode(whole), _quietly(), torch.no_grad():
        try:
            # The exporter would take a tensor that is given twice for one input.
            inputs = tuple(tensor.detach().clone() for tensor in tensors)
            program = torch.onnx.export(whole, inputs, input_names=names, dynamo=True, verbose=False)
        except Exception as error:
            raise Rejected(f"PyTorch cannot export it: {_root_cause(error)}") from error
        signature = program.exported_program.graph_signature
        if changed := [*signature.user_inputs_to_mutate.values(), *signature.buffers_to_mutate.values()]:
            raise Rejected(f"it changes '{changed[0]}' in place, which a bundle cannot")
        program.save(path, external_data=True)
