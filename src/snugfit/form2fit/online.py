"""Section IV's online learning: suction by trial and error, with rank-based prioritised replay."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from snugfit.errors import InputError
from snugfit.form2fit.batches import Sample, heat_sample, side_for, stacked
from snugfit.form2fit.images import Sight, pixels_of
from snugfit.form2fit.inference import SHIPPED, heat_by
from snugfit.form2fit.labels import NOWHERE, Marks
from snugfit.form2fit.losses import batch_images, label_losses
from snugfit.form2fit.network import Network
from snugfit.form2fit.pulling import Puller
from snugfit.form2fit.trainer import adam, read_network, save_model
from snugfit.geometry.poses import Array
from snugfit.sensing.frame import Frame
from snugfit.training.checkpoints import CHECKPOINT, read_checkpoint
from snugfit.training.loop import Job, Run, generator, train
from snugfit.training.team import Team

POWER = 0.7  # Of the rank, as Schaul et al. chose it.
ROUND = 10  # Pulls between two bouts of training.
STEPS_PER_PULL = 3
ANNEALED_RATE = 0.15  # Of the preset's, when pretraining ended on a lower one.


class Replay:
    """The pull with the r-th largest error is drawn in proportion to r ** -POWER. New ones rank first."""

    def __init__(self) -> None:
        self.marks: list[Marks] = []
        self.errors = np.empty(0)

    def add(self, marks: Marks) -> None:
        self.marks.append(marks)
        self.errors = np.append(self.errors, np.inf)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        odds = np.arange(1, len(self.errors) + 1) ** -POWER
        return rng.choice(np.argsort(-self.errors, kind="stable"), count, p=odds / odds.sum())


class LearningPuller(Puller):
    """Goes on with the suction network's own run, so a kill loses only the pulls of one round."""

    def __init__(self, folder: Path, earlier: Sequence[Marks] = (), device: str = "auto") -> None:
        if folder.resolve() == SHIPPED.resolve():
            raise InputError("online learning changes the model: copy the shipped one to a folder of your own")
        super().__init__(folder)
        self.folder, self.preset, self.replay = folder, self.networks.preset, Replay()
        self.network = read_network("suction", folder).eval()
        checkpoint = read_checkpoint(folder / "suction" / CHECKPOINT)
        self.steps, self.settings, self.waiting = checkpoint.step, checkpoint.settings, 0
        self.seed = self.settings["seed"]
        self.device = device
        for marks in earlier:
            self.replay.add(marks)

    def heat(self, sight: Sight) -> Array:
        device = next(self.network.parameters()).device
        with torch.no_grad():
            return heat_by(
                lambda x: self.network(torch.from_numpy(x).to(device)).cpu().numpy(), sight, True, self.preset
            )

    def learn(self, frame: Frame, point: Array, held: bool) -> None:
        if self.sight is None:
            return
        pixel = self.sight.to_pixels(point[None])
        good, bad = (pixel, NOWHERE) if held else (NOWHERE, pixel)
        self.replay.add(Marks(self.sight, True, good, bad, pixels_of(self.sight.kit), tried_alone=True))
        self.waiting += 1
        if self.waiting == ROUND:
            self._train()

    def close(self) -> None:
        """Learn from the last pulls, and replace the model's suction network."""
        if self.waiting:
            self._train()
        save_model(self.folder, self.preset, {"suction": self.network})

    def _train(self) -> None:
        preset, replay = self.preset, self.replay
        side = side_for((marks.corners for marks in replay.marks if marks.of_kit), preset)

        def batch(step: int, team: Team) -> Sample:
            rng = generator(self.seed, step, team.rank)
            drawn = replay.draw(preset.batch, rng)
            return stacked([heat_sample(replay.marks[i], side, preset, rng) for i in drawn]) | {"drawn": drawn}

        def loss(network: Network, batch: dict[str, Tensor]) -> dict[str, Tensor]:
            logits = network(batch_images(batch))[:, 0]
            errors = (batch["weights"] * (torch.sigmoid(logits.detach()) - batch["labels"]).abs()).sum((1, 2))
            replay.errors[batch["drawn"].cpu().numpy()] = errors.cpu().numpy()
            return label_losses(logits, batch, preset)

        rate = ANNEALED_RATE if preset.anneal else 1.0
        job = Job(self.network, batch, loss, partial(adam, preset=preset), lambda *_: rate, settings=self.settings)
        self.steps, self.waiting = self.steps + STEPS_PER_PULL * self.waiting, 0
        # Replay favours odd samples, whose statistics would mislead batch normalisation.
        options = {"seed": self.seed, "device": self.device, "resume": True, "freeze_batch_norm": True}
        train(job, Run(self.folder / "suction", self.steps, **options))
