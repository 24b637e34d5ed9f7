"""Checkpoints: weights, optimiser state and position in one safetensors file."""

import json
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from snugfit.errors import InputError
from snugfit.files import reading, write_atomically
from snugfit.training.models import check_format

VERSION = 1
CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    step: int  # Steps taken.
    seconds: float  # Spent on them.
    settings: dict[str, Any]
    weights: dict[str, Tensor]
    moments: dict[int, dict[str, Any]]  # The optimiser's state for each parameter.


def write_checkpoint(
    path: Path,
    step: int,
    seconds: float,
    settings: dict[str, Any],
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
) -> None:
    moments = {
        f"moments/{index}/{name}{place}": item
        for index, state in optimiser.state_dict()["state"].items()
        for name, value in state.items()
        for place, item in ([(f"/{k}", v) for k, v in enumerate(value)] if isinstance(value, list) else [("", value)])
    }
    values = {f"weights/{name}": value for name, value in network.state_dict().items()} | moments
    tensors = {name: value.detach().cpu().contiguous() for name, value in values.items() if isinstance(value, Tensor)}
    header = {
        "format": "snugfit-checkpoint",
        "version": VERSION,
        "step": step,
        "seconds": seconds,
        "settings": settings,
        "numbers": {name: value for name, value in values.items() if name not in tensors},
        "crc32": _checksum(tensors),
    }
    write_atomically(path, safetensors.torch.save(tensors, {"snugfit": json.dumps(header)}))


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path, "a checkpoint"), safetensors.safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["snugfit"])
        check_format(path, header, "snugfit-checkpoint", VERSION)
        tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        if _checksum(tensors) != header["crc32"]:
            raise InputError(f"{path} is damaged: its checksum is wrong")
        weights, moments = {}, defaultdict[int, dict[str, Any]](dict)
        for name, value in sorted((tensors | header["numbers"]).items()):
            match name.split("/"):
                case ["weights", key]:
                    weights[key] = value
                case ["moments", index, key]:
                    moments[int(index)][key] = value
                case ["moments", index, key, _]:  # One for each axis of the parameter, in order.
                    moments[int(index)].setdefault(key, []).append(value)
        return Checkpoint(int(header["step"]), float(header["seconds"]), header["settings"], weights, dict(moments))


def _checksum(tensors: dict[str, Tensor]) -> int:
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return crc
