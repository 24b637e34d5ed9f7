"""From a PyTorch network to ONNX."""

import copy
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn


def to_onnx(network: nn.Module, examples: Sequence[Tensor], free_axes: Sequence[Mapping[int, Any]] = ()) -> bytes:
    """The network in evaluation mode. `free_axes` names, for each input, the axes whose length may vary.

    A free axis must be at least 2 long in its example.
    """
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # It reports on optional packages that no network here uses.
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                copy.deepcopy(network).cpu().eval(),
                tuple(example.cpu() for example in examples),
                dynamic_shapes=tuple(free_axes) or None,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    for item in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]  # Stack traces, which hold the paths of the machine that exported it.
    return proto.SerializeToString()
