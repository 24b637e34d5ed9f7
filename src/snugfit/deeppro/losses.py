"""The losses. The supplement gives none, so all three are our choice: each is a mean distance between points."""

import torch
from torch import Tensor

from snugfit.deeppro.network import DeepPRO, opposite

CYCLE_WEIGHT = 0.1  # Two wrong answers can agree, so agreement counts for little.


def losses(network: DeepPRO, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """`batch` holds the `source` and `target` clouds, and `motions`: (B, 2, 4, 4), each cloud's into its partner."""
    generated, rotation, translation = network(batch["source"], batch["target"])
    clouds, motions = torch.cat([batch["source"], batch["target"]]), batch["motions"].transpose(0, 1).flatten(0, 1)
    truth = _moved(clouds, motions[:, :3, :3], motions[:, :3, 3])
    posed = _moved(clouds, rotation, translation)
    parts = {
        "points": _distance(generated, truth),
        "pose": _distance(posed, truth),
        "cycle": _distance(_moved(posed, opposite(rotation), opposite(translation)), clouds),
    }
    return {"loss": parts["points"] + parts["pose"] + CYCLE_WEIGHT * parts["cycle"], **parts}


def _moved(clouds: Tensor, rotation: Tensor, translation: Tensor) -> Tensor:
    return torch.baddbmm(translation[:, None], clouds, rotation.mT)


def _distance(a: Tensor, b: Tensor) -> Tensor:
    """Not squared, so that a symmetric object's unlearnable pose does not drown out the rest."""
    return torch.linalg.vector_norm(a - b, dim=-1).mean()
