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
    matched, numbers = batch["matched"], torch.arange(parts.shape[1], device=parts.device)
    own = _rows(kit, batch["turns"].argmin(2) * pool + numbers)
    # A pocket that fits a part in several ways only learns to tell them apart when it is compared with itself.
    stand_in = matched & (numbers % 2 == 1) & preset.kit_against_itself
    asking = torch.where(stand_in[..., None], own, parts)
    with torch.no_grad():
        right, scored = _right_pairs(batch, preset), matched & ~stand_in
        table = torch.cdist(asking, kit).masked_fill_(~batch["shown"].flatten(1)[:, None], torch.inf)
        hits = (right.gather(2, table.argmin(2, keepdim=True))[..., 0] * scored).sum() / scored.sum().clamp(min=1)
        nearest, others = _draw_non_matches(table.masked_fill_(right, torch.inf), hits, preset)
    apart = torch.linalg.vector_norm(_rows(kit, others) - asking[:, :, None], dim=3)
    counted = nearest.isfinite()
    if preset.decoys and preset.hard_negatives:
        decoy, wrong = _nearest_decoy(coarse[:, :views], asking, batch, preset)
        apart, counted = torch.cat([apart[..., :-1], decoy], 2), torch.cat([counted[..., :-1], wrong], 2)
    pull = match_loss(torch.linalg.vector_norm(own - parts, dim=2), matched)
    push = non_match_loss(apart, counted & batch["anchored"][..., None], preset.margin, preset.hard_negatives)
    return {"loss": pull + push, "match": pull, "non-match": push, "hits": hits}


def batch_images(batch: dict[str, Tensor]) -> Tensor:
    images = batch["images"]
    return images.flatten(0, images.ndim - 4).permute(0, 3, 1, 2).float()


def _nearest_decoy(views: Tensor, asking: Tensor, batch: dict[str, Tensor], preset: Preset) -> tuple[Tensor, Tensor]:
    """(B, anchors, 1) distances, and which of them exist. Random draws seldom land on a flip's very pixel."""
    pixels = batch["decoys"]
    decoys = sample(views.flatten(0, 1), pixels.flatten(0, 1)).unflatten(0, pixels.shape[:2])
    shown = ((pixels >= 0) & (pixels <= 2 * views.shape[-1] - 1)).all(3)
    wrong = shown & (batch["turns"].transpose(1, 2) > max(preset.slack, 0.5))
    distances = torch.linalg.vector_norm(decoys - asking[:, None], dim=3).masked_fill(~wrong, preset.margin)
    return distances.min(1).values[..., None], wrong.any(1)[..., None]


def _rows(descriptors: Tensor, chosen: Tensor) -> Tensor:
    """From (B, N, d), at (B, ...) indices."""
    spread = chosen.flatten(1)[..., None].expand(-1, -1, descriptors.shape[2])
    return descriptors.gather(1, spread).unflatten(1, chosen.shape[1:])


def _right_pairs(batch: dict[str, Tensor], preset: Preset) -> Tensor:
    """(B, anchors, views * pool): near the anchor's own place, at nearly its own turn."""
    places, turns = batch["pool"][:, 0], batch["turns"]
    near = torch.cdist(places[:, : turns.shape[1]], places) < SAME_PLACE
    return ((turns <= max(preset.slack, 0.5))[..., None] & near[:, :, None]).flatten(2)


def _draw_non_matches(table: Tensor, hits: Tensor, preset: Preset) -> tuple[Tensor, Tensor]:
    """Distances and columns: for each row, the nearest few of some drawn at random.

    Hard ones slow a new network down, and a good one needs them to tell a part from its own half turn,
    so the number drawn grows with `hits`.
    """
    count, draws = preset.non_matches, preset.draws if preset.hard_negatives else 1
    drawn = torch.randint(table.shape[2], (*table.shape[:2], count * draws), device=table.device)
    unused = torch.arange(count * draws, device=table.device) >= count * draws**hits
    distances, best = table.gather(2, drawn).masked_fill_(unused, torch.inf).topk(count, 2, largest=False)
    return distances, drawn.gather(2, best)
