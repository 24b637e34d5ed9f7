"""Losses and validation scores, to stderr and to TensorBoard."""

import math
import sys
import time
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from snugfit.errors import InputError

LINE_SECONDS = 10.0


class Progress:
    def __init__(self, folder: Path, first_step: int, speaks: bool) -> None:
        self.latest: dict[str, float] = {}
        self._folder, self._waiting, self._spoke = folder, list[dict[str, Tensor]](), -math.inf
        self._board = SummaryWriter(str(folder / "logs"), purge_step=first_step + 1) if speaks else None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._board:
            self._board.close()

    def add(self, losses: dict[str, Tensor]) -> None:
        self._waiting.append({name: value.detach() for name, value in losses.items()})

    def report(self, step: int, share_done: float, rate: float) -> None:
        """Log the mean losses since the last report, and stop a run that has diverged."""
        if not self._waiting:
            return
        waiting, self._waiting = self._waiting, []
        self.latest = {name: float(torch.stack([each[name] for each in waiting]).mean()) for name in waiting[0]}
        if not math.isfinite(self.latest["loss"]):
            raise InputError(f"the loss is no longer finite at step {step}: train with a lower learning rate")
        self._log("train", step, self.latest | {"rate": rate})
        if time.monotonic() - self._spoke > LINE_SECONDS:
            self._spoke = time.monotonic()
            self._say(f"step {step} ({share_done:.0%})", self.latest)

    def validated(self, step: int, scores: dict[str, float]) -> None:
        if scores:
            self._log("validation", step, scores)
            self._say(f"validation at step {step}", scores)

    def _log(self, group: str, step: int, values: dict[str, float]) -> None:
        if self._board:
            for name, value in values.items():
                self._board.add_scalar(f"{group}/{name}", value, step)

    def _say(self, when: str, values: dict[str, float]) -> None:
        if self._board:
            figures = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
            print(f"{self._folder.name}: {when}: {figures}", file=sys.stderr, flush=True)
