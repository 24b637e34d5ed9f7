"""Taking a blob of touching parts apart: at its necks, or where a pocket's outline explains a piece of it."""

from collections.abc import Iterator

import cv2
import numpy as np

from snugfit.geometry.outline import Outline
from snugfit.geometry.poses import Array, apply, invert
from snugfit.geometry.raster import grown, pieces, shrunk
from snugfit.kitting.fitting import Fit, propose_within, refine
from snugfit.kitting.scene import LEAST_AREA, Part, make_part

LEAST_FREE_EDGE = 0.62  # Of a touching part's edge, this share must be seen to match the pocket.
NECK = 0.75  # Two bodies joined more narrowly than this share of the thinner one are taken for two parts.


Split = tuple[Part, list[Array]]  # A piece, and the masks of what else the blob holds.


def ways_to_split(blob: Part, rims: list[Outline], max_clearance: float) -> Iterator[Iterator[Split]]:
    """Two batches of splits, worked out as they are asked for: those at necks, then those that rims suggest."""
    yield _splits(blob, _bodies(blob))
    yield _splits(blob, _likely_pieces(blob, rims, max_clearance))


def _splits(blob: Part, cores: list[Array]) -> Iterator[Split]:
    for cells in cores:
        others = pieces(grown(shrunk(blob.mask & ~cells, 2), 2), 2 * LEAST_AREA / blob.view.cell**2)
        # Scraps that the pocket did not cover stay with the piece, so that it cannot be trimmed to fit.
        if others and (kept := pieces(blob.mask & ~np.any(others, axis=0), 1)):
            yield separated(blob, max(kept, key=np.count_nonzero)), others


def separated(blob: Part, mask: Array) -> Part:
    neighbours = grown(shrunk(blob.mask & ~mask, 1), 1)
    return make_part(blob.view, mask, neighbours if blob.neighbours is None else neighbours | blob.neighbours)


def likely_gap(part: Part, max_clearance: float) -> float:
    return min(max_clearance, 0.001 + 1.5 * part.noise)


def _bodies(blob: Part) -> list[Array]:
    """The blob cut at its necks, where that leaves a few stout bodies."""
    inward = cv2.distanceTransform(blob.mask.view(np.uint8), cv2.DIST_L2, 5)
    cores: list[Array] = []
    for level in np.array([0.2, 0.35, 0.5]) * inward.max():
        found = [core for core in pieces(inward > level, 4) if NECK * inward[core].max() > level]
        cores = found if len(found) > len(cores) else cores
    if not 2 <= len(cores) <= 8:
        return []
    nearest = np.argmin([cv2.distanceTransform((~core).view(np.uint8), cv2.DIST_L2, 5) for core in cores], axis=0)
    return [blob.mask & (nearest == index) for index in range(len(cores))]


def _likely_pieces(blob: Part, rims: list[Outline], max_clearance: float) -> list[Array]:
    """Masks of the parts that pockets would take out of the blob, best supported first."""
    noise, view, scored = blob.noise, blob.view, []
    gap = likely_gap(blob, max_clearance)
    for rim in rims:
        if (
            1.15 * (rim.area - gap * rim.perimeter) + 2 * LEAST_AREA > blob.outline.area
            or rim.radius > blob.outline.radius + gap
        ):
            continue
        for fit in refine(blob.outline, rim, propose_within(blob.outline, rim, gap), noise, yielding=True)[:4]:
            if 0 < fit.gap < max_clearance and (support := _support(blob, rim, fit, noise)) > LEAST_FREE_EDGE:
                scored.append((support, apply(invert(fit.T_pocket_part), rim.points - fit.gap * rim.normals)))
    scored.sort(key=lambda entry: -entry[0])
    cores = (Outline.through(core, view.cell).mask(view.origin, blob.mask.shape) for _, core in scored[:2])
    return [grown(core, 0.5 + view.blur / view.cell) & blob.mask for core in cores]


def _support(blob: Part, rim: Outline, fit: Fit, noise: float) -> float:
    """The share of the rim that follows the blob's edge, less twice the share that finds nothing to hold."""
    distances, doubt = blob.outline.distance(apply(invert(fit.T_pocket_part), rim.points))
    off = (distances - fit.gap) / np.sqrt(noise**2 + np.minimum(doubt, 0.002) ** 2 + rim.doubt**2)
    return float(np.mean(np.abs(off) < 2.5) - 2 * np.mean(off > 3.5))


def looks_apart(piece: Part, other: Array) -> bool:
    """Whether a neck, a step or a seam shows between the piece and the cells beside it."""
    view = piece.view
    reach = 2 + 2.5 * view.blur / view.cell
    joint = grown(piece.mask, 1.5) & grown(other, 1.5) & (piece.mask | other)
    if joint.sum() < 3:
        return True
    width = 2 * cv2.minEnclosingCircle(cv2.findNonZero(joint.view(np.uint8)))[1] - 2 * view.blur / view.cell
    near = grown(joint, 0.012 / view.cell)
    thickness = [2 * cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5).max() for mask in (piece.mask, other)]
    sides = [view.heights[near & shrunk(mask, reach)] for mask in (piece.mask, other)]
    if width < NECK * min(thickness):
        return True
    if not all(map(len, sides)):
        return False
    one, two = (float(np.median(side)) for side in sides)
    step, seam = abs(one - two), min(one, two) - float(np.median(view.heights[joint]))
    return piece.flat and max(step, seam) > 0.0005 + view.noise
