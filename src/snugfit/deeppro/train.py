"""Training DeepPRO on the shared loop, and exporting it."""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from snugfit.datasets.pair_sets import NO_PAIRS, open_pairs
from snugfit.datasets.pairs import Selection
from snugfit.deeppro.bank import Bank, build_bank
from snugfit.deeppro.losses import losses
from snugfit.deeppro.network import DeepPRO
from snugfit.deeppro.presets import PRESETS, Preset
from snugfit.deeppro.recipes import BATCH, BETAS, EPSILON, RECIPES, WEIGHT_DECAY
from snugfit.errors import InputError
from snugfit.files import PathLike
from snugfit.geometry.poses import Array, rotation_angle
from snugfit.training.checkpoints import CHECKPOINT, read_checkpoint
from snugfit.training.export import to_onnx
from snugfit.training.loop import Job, Outcome, Run, generator, train
from snugfit.training.models import write_model
from snugfit.training.team import Team

SCORED_PAIRS = 256


@dataclass(frozen=True)
class Course:
    """How to train, apart from the data and for how long."""

    preset: str = "small"
    recipe: str = "linemod"
    batch: int = BATCH
    rate: float | None = None  # Instead of the recipe's.
    augment: bool = True  # Without, the random rotation layer is off too.
    start_from: Path | None = None  # The folder of an earlier run, to fine-tune.

    def __post_init__(self) -> None:
        for name, value, choices in (("preset", self.preset, PRESETS), ("recipe", self.recipe, RECIPES)):
            if value not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        if self.batch < 1 or (self.rate is not None and not 0 < self.rate < 1):
            raise InputError("the batch must hold at least one pair, and the rate must be between 0 and 1")

    def steps(self, epochs: float | None, pairs: int, processes: int) -> int:
        """For that many passes over the pairs, or the recipe's own number."""
        if epochs is not None and not 0 < epochs < math.inf:
            raise InputError(f"epochs must be above 0, not {epochs}")
        return math.ceil((epochs or RECIPES[self.recipe].epochs) * pairs / (self.batch * processes))


def load_bank(paths: Sequence[PathLike], selection: Selection, course: Course, workers: int = 0) -> Bank:
    shards = [shard for path in paths for shard in open_pairs(path, selection)]
    bank = build_bank(shards, PRESETS[course.preset].points, workers)
    if not len(bank):
        raise InputError(f"{', '.join(map(str, paths))} {NO_PAIRS}")
    return bank


def train_deeppro(bank: Bank, course: Course, run: Run, processes: int = 1, held_out: Bank | None = None) -> Outcome:
    """Train, and leave in the run's folder a model that `register(model=...)` takes."""
    preset, recipe = PRESETS[course.preset], RECIPES[course.recipe]
    settings = asdict(course) | {"start_from": bool(course.start_from), "pairs": len(bank), "data": bank.fingerprint()}
    torch.manual_seed(run.seed)
    network = DeepPRO(preset if course.augment else replace(preset, jitter_deg=0.0))
    if course.start_from:
        earlier = read_checkpoint(course.start_from / CHECKPOINT)
        if earlier.settings.get("preset") != course.preset or earlier.weights.keys() != network.state_dict().keys():
            raise InputError(f"{course.start_from} does not hold a DeepPRO of the {course.preset} preset")
        network.load_state_dict(earlier.weights)
    job = Job(
        network,
        partial(_batch, bank, course, run.seed),
        losses,
        partial(_optimiser, recipe.optimiser, course.rate or recipe.rate),
        lambda _, share_done: recipe.scale(share_done, processes),
        partial(_score, held_out or bank, "held_out" if held_out else "training"),
        settings,
    )
    outcome = train(job, run)
    if outcome.leads:
        passes = preset.passes if course.augment else 1  # Only augmentation shows it pairs that are almost aligned.
        stated = settings | {"points": preset.points, "passes": passes, "steps": outcome.steps, "seed": run.seed}
        write_model(run.folder, "deeppro", stated, {"deeppro": export(network, preset)})
    return outcome


def export(network: DeepPRO, preset: Preset) -> bytes:
    """For one pair at a time."""
    return to_onnx(copy.deepcopy(network).requires_grad_(False), [torch.randn(1, preset.points, 3) for _ in range(2)])


def _batch(bank: Bank, course: Course, seed: int, step: int, team: Team) -> dict[str, Array]:
    """The processes share out one draw, so that several see the pairs that one would with their whole batch."""
    total = course.batch * team.size
    drawn = generator(seed, step).choice(len(bank), min(total, len(bank)), replace=False)
    chosen = np.resize(drawn, total)[team.rank :: team.size]
    return bank.batch(chosen, generator(seed, step, team.rank) if course.augment else None)


def _optimiser(kind: str, rate: float, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
    weights = list(parameters)
    if kind == "soap":
        from pytorch_optimizer import SOAP

        return SOAP(weights, rate, (0.95, 0.99), weight_decay=WEIGHT_DECAY, precondition_frequency=20)
    if kind == "lamb":
        from pytorch_optimizer import Lamb

        # Without bias correction, as in the LAMB paper.
        return Lamb(weights, rate, BETAS, WEIGHT_DECAY, eps=EPSILON, adam_debias=True)
    return torch.optim.AdamW(weights, rate, BETAS, EPSILON, WEIGHT_DECAY, fused=weights[0].is_cuda)


def _score(bank: Bank, name: str, network: DeepPRO, device: torch.device) -> dict[str, float]:
    errors: list[float] = []
    for chosen in np.array_split(
        generator(0).permutation(len(bank))[:SCORED_PAIRS], 1 + min(len(bank), SCORED_PAIRS) // 33
    ):
        batch = bank.batch(chosen)
        rotation: Tensor = network(
            *(torch.from_numpy(batch[side]).to(device) for side in ("source", "target"))
        ).rotation
        errors += map(rotation_angle, rotation[: len(chosen)].cpu().numpy().mT @ batch["motions"][:, 0, :3, :3])
    return {f"{name}_median_deg": math.degrees(np.median(errors)), f"{name}_mean_deg": math.degrees(np.mean(errors))}
