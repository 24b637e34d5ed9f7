"""The processes that train one network together: several under torchrun, otherwise one."""

import atexit
import os
from dataclasses import dataclass

import torch
from torch import distributed

from snugfit.errors import InputError

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class Team:
    rank: int
    size: int
    device: torch.device

    @property
    def leads(self) -> bool:
        """Only the leader prints and writes files."""
        return self.rank == 0

    def leaders(self, value: float) -> float:
        """The leader's value, in every process."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return float(shared)

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()


def join(device: str = "auto") -> Team:
    """This process's place. Under torchrun, the first call connects it to the others."""
    if device not in DEVICES:
        raise InputError(f"device must be one of {', '.join(DEVICES)}, not {device!r}")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA device: choose cpu")
    chosen = torch.device("cpu")
    if device != "cpu" and torch.cuda.is_available():
        chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(chosen)
    if not distributed.is_torchelastic_launched():
        return Team(0, 1, chosen)
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return Team(distributed.get_rank(), distributed.get_world_size(), chosen)
