"""Training pairs held in memory, each view already reduced to the network's points."""

import multiprocessing
import zlib
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from snugfit.datasets.pairs import Group, Shard
from snugfit.deeppro.clouds import even_points, framed
from snugfit.geometry.poses import Array
from snugfit.registration.prepare import without_strays

STRETCH = 0.06  # One sigma of a linear map that both clouds undergo, which makes a new object of an old pair.
NEAR_SHARE, NEAR_DEG = 0.3, 30.0  # Pairs shown almost aligned, as the network's second pass meets them.
WIDE_SHARE, WIDE_DEG = 0.2, 75.0  # Pairs shown at a turn that has nothing to do with their viewpoints.
WOBBLE_DEG = 12.0  # Added to the rest's own turn.


@dataclass(frozen=True, eq=False)
class Bank:
    views: Array  # (V, N, 3) float32, each about its centre.
    pairs: Array  # (K, 2)
    truths: Array  # (K, 4, 4) between the centred views.

    def __len__(self) -> int:
        return len(self.pairs)

    def fingerprint(self) -> int:
        """Tells one choice of pairs from another, so that a run resumes only on its own."""
        return zlib.crc32(self.pairs.tobytes() + self.truths[:, :3, :3].round(3).astype(np.float16).tobytes())

    def batch(self, chosen: Array, rng: np.random.Generator | None = None) -> dict[str, Array]:
        """Those pairs as the loss takes them. With `rng` they are stretched, mirrored and turned anew."""
        (source, target), truths = self.views[self.pairs[chosen].T], self.truths[chosen]
        if rng is not None:
            source, target, truths = _varied(source, target, truths, rng)
        shown = framed(source, target)
        forward = shown.inwards(truths)
        motions = np.stack([forward, np.linalg.inv(forward)], 1).astype(np.float32)
        return {"source": shown.source, "target": shown.target, "motions": motions}


def build_bank(shards: Sequence[Shard], points: int, workers: int = 0) -> Bank:
    """The result does not depend on the number of `workers`."""
    load = partial(_shard_bank, points=points)
    banks = list(map(load, shards[:1] if workers else shards))  # The first compiles the kernels, once for all.
    if workers:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), cv2.setNumThreads, (0,)) as pool:
            banks += pool.map(load, shards[1:])
    return _joined(banks, points)


def _shard_bank(shard: Shard, points: int) -> Bank:
    return _joined([_group_bank(group, points) for group in shard() if len(group.pairs)], points)


def _group_bank(group: Group, points: int) -> Bank:
    views = np.array([even_points(without_strays(scan, f"view of {group.name}"), points) for scan in group.views])
    centres, truths = views.mean(1), group.truths.copy()
    source, target = centres[group.pairs.T]
    truths[:, :3, 3] += np.einsum("kij,kj->ki", truths[:, :3, :3], source) - target
    return Bank((views - centres[:, None]).astype(np.float32), group.pairs, truths)


def _joined(banks: list[Bank], points: int) -> Bank:
    banks = [Bank(np.empty((0, points, 3), np.float32), np.empty((0, 2), np.int64), np.empty((0, 4, 4))), *banks]
    starts = np.cumsum([0] + [len(bank.views) for bank in banks])
    return Bank(
        np.concatenate([bank.views for bank in banks]),
        np.concatenate([bank.pairs + start for bank, start in zip(banks, starts, strict=False)]),
        np.concatenate([bank.truths for bank in banks]),
    )


def _varied(source: Array, target: Array, truths: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    count, own = len(truths), truths[:, :3, :3]
    stretch = (np.eye(3) + rng.normal(0, STRETCH, (count, 3, 3))) * rng.choice([-1, 1], (count, 1, 1))
    kinds = rng.choice(3, count, p=[NEAR_SHARE, WIDE_SHARE, 1 - NEAR_SHARE - WIDE_SHARE])
    angles, axes = np.take([NEAR_DEG, WIDE_DEG, WOBBLE_DEG], kinds) * rng.random(count), rng.normal(size=(count, 3))
    extra = Rotation.from_rotvec(axes * (angles / np.linalg.norm(axes, axis=1))[:, None], degrees=True).as_matrix()
    changed = truths.copy()
    changed[:, :3, :3] = np.where(kinds[:, None, None] == 2, extra @ own, extra)
    changed[:, :3, 3:] = stretch @ truths[:, :3, 3:]
    reshape = changed[:, :3, :3].mT @ stretch @ own
    return source @ reshape.mT.astype(np.float32), target @ stretch.mT.astype(np.float32), changed
