"""The training loop of both papers.

Each batch and each step's randomness follow from the seed and the step's number alone, so a checkpoint
needs no random state, and a resumed run ends exactly where an unbroken one does.
"""

import itertools
import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from snugfit.errors import InputError
from snugfit.files import make_folder
from snugfit.training.checkpoints import CHECKPOINT, read_checkpoint, write_checkpoint
from snugfit.training.progress import Progress
from snugfit.training.team import Team, join

CHECKPOINT_SECONDS = 60.0
REPORT_STEPS = 10  # Reading a loss makes the CPU wait for the GPU, so it is not done at every step.

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Run:
    """Where and how long to train. With `steps`, `minutes` only interrupts; without, the schedule follows the clock."""

    folder: Path
    steps: int | None = None
    minutes: float | None = None
    seed: int = 0
    device: str = "auto"
    resume: bool = False
    workers: int = 0  # Processes that make batches ahead.
    validate_every: int = 500
    freeze_batch_norm: bool = False
    force: bool = False  # Start anew over an earlier run.

    def __post_init__(self) -> None:
        if self.steps is None and self.minutes is None:
            raise InputError("give a number of steps or of minutes to train for")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise InputError(f"minutes must be above 0, not {self.minutes}")
        if min(self.steps or 0, self.seed, self.workers, self.validate_every - 1) < 0:
            raise InputError("steps, seed and workers cannot be negative, and validation needs an interval")


@dataclass(frozen=True, eq=False)
class Job:
    """What to train."""

    network: nn.Module
    batch: Callable[[int, Team], Mapping[str, Any]]  # This process's arrays for a step; see `generator`.
    loss: Callable[[Any, Batch], dict[str, Tensor]]  # Of the network and a batch: "loss", and whatever else to log.
    optimiser: Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]
    schedule: Callable[[int, float], float] = lambda step, share_done: 1.0  # Scales the optimiser's rates.
    validate: Callable[[Any, torch.device], dict[str, float]] | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # As JSON. A run resumes only with the same ones.
    clip_norm: float | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    network: nn.Module  # In evaluation mode, on the device that trained it.
    steps: int
    seconds: float  # Of this run and those that it resumed.
    finished: bool  # False if the time ran out before the steps did.
    losses: dict[str, float]  # Means over the last few steps.
    validation: dict[str, float]
    leads: bool  # Whether this is the process that should export and print.


def generator(*key: int) -> np.random.Generator:
    """Random numbers that depend on the key alone, such as (seed, step, sample)."""
    return np.random.default_rng([len(key), *key])


def train(job: Job, run: Run) -> Outcome:
    """Train until the steps or the minutes are spent, leaving a checkpoint and TensorBoard logs in the folder."""
    team = join(run.device)
    network = job.network.to(team.device)
    if team.size > 1 and team.device.type == "cuda" and not run.freeze_batch_norm:
        network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
    optimiser = job.optimiser(network.parameters())
    rates = [group["lr"] for group in optimiser.param_groups]
    settings = json.loads(json.dumps(job.settings | {"seed": run.seed}))
    step, earlier = _restore(run, settings, network, optimiser)
    team.wait()
    objective: nn.Module = _Objective(network, job.loss)
    objective = nn.parallel.DistributedDataParallel(objective) if team.size > 1 else objective
    _set_training(network, run)
    start = saved = time.monotonic()
    limit = math.inf if run.minutes is None else 60 * run.minutes - (earlier if run.steps is None else 0)

    def save() -> None:
        progress.report(step, share, optimiser.param_groups[0]["lr"])
        if team.leads:
            seconds = earlier + time.monotonic() - start
            write_checkpoint(run.folder / CHECKPOINT, step, seconds, settings, network, optimiser)

    share = 0.0
    with Progress(make_folder(run.folder), step, team.leads) as progress:
        for batch in _batches(job, run, team, step):
            if (spent := team.leaders(time.monotonic() - start)) >= limit:
                break
            share = step / run.steps if run.steps else (earlier + spent) / (earlier + limit)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * job.schedule(step, share)
            torch.manual_seed(int(generator(run.seed, step, team.rank).integers(2**63)))
            progress.add(_descend(objective, optimiser, batch, job.clip_norm))
            step += 1
            if step % REPORT_STEPS == 0:
                progress.report(step, share, optimiser.param_groups[0]["lr"])
            if step % run.validate_every == 0 and step != run.steps:
                progress.validated(step, _validate(job, network, team))
                _set_training(network, run)
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                save()
                saved = time.monotonic()
        save()
        progress.validated(step, validation := _validate(job, network, team))
    team.wait()
    finished = run.steps is None or step >= run.steps
    seconds = earlier + time.monotonic() - start
    return Outcome(network.eval(), step, seconds, finished, progress.latest, validation, team.leads)


class _Objective(nn.Module):
    """The loss as one module, since DistributedDataParallel expects one forward pass and a loss may make several."""

    def __init__(self, network: nn.Module, loss: Callable[[Any, Batch], dict[str, Tensor]]) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self.loss(self.network, batch)


def _descend(objective: nn.Module, optimiser: torch.optim.Optimizer, batch: Batch, clip_norm: float | None) -> Batch:
    losses = objective(batch)
    optimiser.zero_grad()
    losses["loss"].backward()
    if clip_norm:
        nn.utils.clip_grad_norm_(objective.parameters(), clip_norm)
    optimiser.step()
    return losses


def _set_training(network: nn.Module, run: Run) -> None:
    for module in network.modules():
        module.training = not (run.freeze_batch_norm and isinstance(module, nn.modules.batchnorm._BatchNorm))


def _validate(job: Job, network: nn.Module, team: Team) -> dict[str, float]:
    with torch.no_grad():
        return job.validate(network.eval(), team.device) if job.validate and team.leads else {}


def _restore(
    run: Run, settings: dict[str, Any], network: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[int, float]:
    """The steps and seconds already spent in this folder."""
    path = run.folder / CHECKPOINT
    if not path.exists() or (run.force and not run.resume):
        return 0, 0.0
    if not run.resume:
        raise InputError(f"{run.folder} holds an earlier run: pass --resume to go on with it, or --force to replace it")
    checkpoint = read_checkpoint(path)
    for name in sorted(settings | checkpoint.settings):
        if (before := checkpoint.settings.get(name)) != settings.get(name):
            raise InputError(f"{run.folder} was trained with {name} = {before}, so it cannot resume with another")
    network.load_state_dict(checkpoint.weights)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": checkpoint.moments})
    for group in optimiser.param_groups:
        group["step"] = checkpoint.step  # Where pytorch-optimizer counts.
    return checkpoint.step, checkpoint.seconds


@dataclass
class _Steps(Dataset):
    job: Job
    team: Team

    def __getitem__(self, step: int) -> Mapping[str, Any]:
        return self.job.batch(step, self.team)


def _batches(job: Job, run: Run, team: Team, first: int) -> Iterator[Batch]:
    loader = DataLoader(
        _Steps(job, team),
        batch_size=None,
        sampler=itertools.count(first) if run.steps is None else range(first, run.steps),
        num_workers=run.workers,
        multiprocessing_context="fork" if run.workers else None,
        pin_memory=team.device.type == "cuda" and run.workers > 0,
    )
    for batch in loader:
        yield {name: value.to(team.device, non_blocking=True) for name, value in batch.items()}
