"""Section III's losses, and how each meets a batch."""

import torch
from torch import Tensor
from torch.nn import functional

from snugfit.form2fit.network import Network, sample
from snugfit.form2fit.presets import Preset

SAME_PLACE = 5.0  # Pixels. A kit pixel this near the true match is no non-match.


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    total = functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
    return total / weights.sum().clamp(min=1)


def dice(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    heat = torch.sigmoid(logits)
    return 1 - (2 * (weights * heat * labels).sum() + 1) / ((weights * (heat * heat + labels)).sum() + 1)


def match_loss(distances: Tensor, counted: Tensor) -> Tensor:
    return (distances.square() * counted).sum() / counted.sum().clamp(min=1)


def non_match_loss(distances: Tensor, counted: Tensor, margin: float, hard_negatives: bool) -> Tensor:
    """With `hard_negatives`, the mean is over only the pairs that are still inside the margin."""
    short = torch.relu(margin - distances) * counted
    return short.square().sum() / ((short > 0) if hard_negatives else counted).sum().clamp(min=1)


def heat_losses(network: Network, batch: dict[str, Tensor], preset: Preset) -> dict[str, Tensor]:
    return label_losses(network(batch_images(batch))[:, 0], batch, preset)


def label_losses(logits: Tensor, batch: dict[str, Tensor], preset: Preset) -> dict[str, Tensor]:
    labels, weights = batch["labels"].float(), batch["weights"].float()
    entropy, overlap = cross_entropy(logits, labels, weights), dice(logits, labels, weights)
    return {"loss": entropy + preset.dice * overlap, "cross entropy": entropy, "dice": overlap}


def matching_losses(network: Network, batch: dict[str, Tensor], preset: Preset) -> dict[str, Tensor]:
    """See `batches.matching_sample` for the batch. "hits" is the share of matches that are also the nearest."""
    count, views, pool = batch["pool"].shape[:3]
    coarse = network.coarse(batch_images(batch)).unflatten(0, (count, -1))
    kit = sample(coarse[:, :views].flatten(0, 1), batch["pool"].flatten(0, 1)).reshape(count, views * pool, -1)
    parts = sample(coarse[:, views:].flatten(0, 1), batch["anchors"].flatten(0, 1)).reshape(count, -1, kit.shape[2])
    with torch.no_grad():
        right = _right_pairs(batch, preset)
        table = torch.cdist(parts, kit).masked_fill_(~batch["shown"].flatten(1)[:, None], torch.inf)
        matched, view = batch["matched"], batch["turns"].argmin(2)
        hits = (right.gather(2, table.argmin(2, keepdim=True))[..., 0] * matched).sum() / matched.sum().clamp(min=1)
        nearest, others = _draw_non_matches(table.masked_fill_(right, torch.inf), hits, preset)
        chosen = torch.cat([(view * pool + torch.arange(parts.shape[1], device=view.device))[..., None], others], 2)
    partners = kit.gather(1, chosen.flatten(1)[..., None].expand(-1, -1, kit.shape[2])).unflatten(1, chosen.shape[1:])
    distances = torch.linalg.vector_norm(partners - parts[:, :, None], dim=3)
    pull = match_loss(distances[..., 0], matched)
    counted = nearest.isfinite() & batch["anchored"][..., None]
    push = non_match_loss(distances[..., 1:], counted, preset.margin, preset.hard_negatives)
    return {"loss": pull + push, "match": pull, "non-match": push, "hits": hits}


def batch_images(batch: dict[str, Tensor]) -> Tensor:
    images = batch["images"]
    return images.flatten(0, images.ndim - 4).permute(0, 3, 1, 2).float()


def _right_pairs(batch: dict[str, Tensor], preset: Preset) -> Tensor:
    """(B, anchors, views * pool): near the anchor's own place, at nearly its own turn."""
    places, turns = batch["pool"][:, 0], batch["turns"]
    near = torch.cdist(places[:, : turns.shape[1]], places) < SAME_PLACE
    return ((turns <= max(preset.slack, 0.5))[..., None] & near[:, :, None]).flatten(2)


def _draw_non_matches(table: Tensor, hits: Tensor, preset: Preset) -> tuple[Tensor, Tensor]:
    """Distances and columns. The first for each row is drawn at random; later ones are the nearest of ever more.

    The hardest slow a new network down, and a good one needs them to tell a part from its own half turn,
    so the number of draws grows with `hits`.
    """
    distances, columns = [], []
    for index in range(preset.non_matches):
        most = preset.draws ** (index / max(preset.non_matches - 1, 1)) if preset.hard_negatives else 1.0
        drawn = torch.randint(table.shape[2], (*table.shape[:2], round(most)), device=table.device)
        unused = torch.arange(round(most), device=table.device) >= most**hits
        distance, best = table.gather(2, drawn).masked_fill_(unused, torch.inf).min(2, keepdim=True)
        distances.append(distance)
        columns.append(drawn.gather(2, best))
    return torch.cat(distances, 2), torch.cat(columns, 2)
