"""Ways of taking a blob of touching parts apart. Where two things touch, the outline has two facing dents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np

from snugfit.geometry.poses import Array
from snugfit.geometry.raster import disc, grown, pieces
from snugfit.kitting.model import Form, Shape
from snugfit.kitting.sources.bodies import LEAST_AREA

DENT_LENGTH = 0.005  # Each side of a dent, over which its angle is taken.
LEAST_DENT = np.radians(30)
NECK = 0.8  # Two bodies joined more narrowly than this share of the thinner one are two parts.
NECK_RADII = (0.002, 0.004, 0.0065)
MOST_CUTS = 4


@dataclass(frozen=True, eq=False)
class Split:
    masks: list[Array]
    evident: bool  # A neck or a step shows that these are several things, whether or not they all find a place.


def splits(blob: Shape, areas: Sequence[float]) -> Iterator[Split]:
    """The likeliest first, of those that leave a piece about as large as one of the `areas`, or as several."""
    grid, offered = blob.grid, list[list[Array]]()
    inward = cv2.distanceTransform(blob.mask.view(np.uint8), cv2.DIST_L2, 5) * grid.cell
    for masks, joint in chain(_at_necks(blob, inward), _between_dents(blob)):
        sizes = np.array([np.count_nonzero(mask) * grid.cell**2 for mask in masks])
        if len(masks) < 2 or any(_is_same(masks, other) for other in offered):
            continue
        evident, shares = joint < NECK * 2 * min(inward[mask].max() for mask in masks), sizes[:, None] / areas
        if ((shares > 0.5) & (shares < 1.15)).any() or (evident and shares.max() > 1.15):
            offered.append(masks)
            yield Split(masks, evident)
        if len(offered) == MOST_CUTS:
            return


def _is_same(masks: list[Array], others: list[Array]) -> bool:
    return all(
        any(np.count_nonzero(mask ^ other) < 0.06 * np.count_nonzero(mask) for other in others) for mask in masks
    )


def _at_necks(blob: Shape, inward: Array) -> Iterator[tuple[list[Array], float]]:
    """The stout cores that are left as the blob is worn away, each with the cells nearest it; and the joints' width."""
    grid = blob.grid
    steps = (
        cv2.morphologyEx(grid.smooth, cv2.MORPH_GRADIENT, disc(1 + grid.blur / grid.cell)) > 0.001 + 3.5 * grid.noise
    )
    for radius, level in [(radius, True) for radius in NECK_RADII[:1]] + [(radius, False) for radius in NECK_RADII]:
        cores = pieces((inward > radius) & ~(steps & level), LEAST_AREA / 2 / grid.cell**2)
        cores = [core for core in cores if NECK * inward[core].max() > radius]
        if len(cores) > 1 and (not level or blob.form is Form.UPRIGHT or blob.mean_top > 0.7 * blob.height):
            nearest = np.argmin(
                [cv2.distanceTransform((~core).view(np.uint8), cv2.DIST_L2, 5) for core in cores], axis=0
            )
            masks = [blob.mask & (nearest == index) for index in range(len(cores))]
            joint = max(np.count_nonzero(grown(mask, 1) & blob.mask & ~mask) for mask in masks) * grid.cell
            yield (
                [max(pieces(mask, 1), key=np.count_nonzero) for mask in masks],
                joint / (len(masks) - 1) * (0.6 if level else 1),
            )


def _between_dents(blob: Shape) -> Iterator[tuple[list[Array], float]]:
    grid = blob.grid
    for cut in _cuts(blob):
        severed = cv2.line(
            blob.mask.astype(np.uint8), *np.rint(grid.to_cells(cut[:4].reshape(2, 2))).astype(int), (0,), 2
        )
        yield (
            [grown(mask, 1) & blob.mask for mask in pieces(severed.view(bool), 1.5 * LEAST_AREA / grid.cell**2)],
            cut[-1],
        )


def _cuts(blob: Shape) -> list[Array]:
    """Lines between facing dents, each as its two ends and its length; the shortest first."""
    xy, normals, grid = blob.edges.xy, blob.edges.normals, blob.grid
    dents, span = [], max(2, round(DENT_LENGTH / blob.spacing))
    for loop in (np.flatnonzero(blob.loops == number) for number in range(blob.loops[-1] + 1)):
        points = xy[loop, 0] + 1j * xy[loop, 1]
        bends = -np.angle((np.roll(points, -span) - points) * np.conj(points - np.roll(points, span)))
        sharpest = np.max([np.roll(bends, shift) for shift in range(-span, span + 1)], axis=0)
        dents += list(loop[(bends > LEAST_DENT) & (bends == sharpest)])
    first, second = (np.array(dents, int)[index] for index in np.triu_indices(len(dents), 1))
    lengths = np.linalg.norm(xy[second] - xy[first], axis=1) + 1e-9
    ways = (xy[second] - xy[first]) / lengths[:, None]
    facing = np.minimum(-(normals[first] * ways).sum(1), (normals[second] * ways).sum(1))
    middles = (xy[first] + xy[second]) / 2
    cuts = np.column_stack([xy[first] - 2 * grid.cell * ways, xy[second] + 2 * grid.cell * ways, lengths])
    order = np.argsort(lengths / np.maximum(facing, 0.1), kind="stable")
    return list(cuts[order[((facing > 0.45) & grid.cells_under(blob.mask, middles))[order]]][: 2 * MOST_CUTS])
