"""The losses. The supplement gives none, so they are our choice: mean distances between points, and mismatches."""

import torch
from torch import Tensor
from torch.nn import functional

from snugfit.deeppro.network import DeepPRO, opposite

WEIGHTS = {"points": 1.0, "pose": 1.0, "cycle": 0.1, "matches": 0.1}  # Two wrong answers can agree in a cycle.
PARTNER_SIGMA, PARTNERLESS = 0.03, 0.075  # About half the spacing of 128 points as they are shown, and all of it.


def losses(network: DeepPRO, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """`batch` holds the `source` and `target` clouds, and `motions`: (B, 2, 4, 4), each cloud's into its partner."""
    (generated, rotation, translation), matches = network.with_matches(batch["source"], batch["target"])
    clouds, motions = torch.cat([batch["source"], batch["target"]]), batch["motions"].transpose(0, 1).flatten(0, 1)
    truth = _moved(clouds, motions[:, :3, :3], motions[:, :3, 3])
    posed = _moved(clouds, rotation, translation)
    parts = {
        "points": _distance(generated, truth),
        "pose": _distance(posed, truth),
        "cycle": _distance(_moved(posed, opposite(rotation), opposite(translation)), clouds),
    }
    if matches is not None:
        parts["matches"] = _mismatch(matches, truth, opposite(clouds))
    return {"loss": torch.stack([WEIGHTS[name] * part for name, part in parts.items()]).sum(), **parts}


def _mismatch(matches: Tensor, truth: Tensor, partners: Tensor) -> Tensor:
    """Cross entropy against the partners that lie near each point's true place, or against having none."""
    gaps = functional.pad(torch.cdist(truth, partners), (0, 1), value=PARTNERLESS)
    return -((-0.5 * (gaps / PARTNER_SIGMA) ** 2).softmax(-1) * matches).sum(-1).mean()


def _moved(clouds: Tensor, rotation: Tensor, translation: Tensor) -> Tensor:
    return torch.baddbmm(translation[:, None], clouds, rotation.mT)


def _distance(a: Tensor, b: Tensor) -> Tensor:
    """Not squared, so that a symmetric object's unlearnable pose does not drown out the rest."""
    return torch.linalg.vector_norm(a - b, dim=-1).mean()
