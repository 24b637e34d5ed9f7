"""How the fine detail of two aligned scans compares. Two views of one surface differ by noise, and not by shape."""

from typing import NamedTuple

import numpy as np

from snugfit.geometry.jit import kernel
from snugfit.geometry.poses import Array, Pose
from snugfit.geometry.surface import Surface, bounds, empty_grid, patch_near, voxel_labels
from snugfit.geometry.vectors import dot, moved, plus, row3, turned

REGION = 2.0  # Voxels over which noise averages out, and a difference in shape does not.
FURTHEST = 0.25  # Voxels off the other surface.
LEAST_BREADTH = 0.6
LEAST_PATCHES = 10


class Detail(NamedTuple):
    """Lengths are logarithms of voxels."""

    scatter: float = -2.0  # Of the distances between the surfaces, within a region.
    offset: float = -2.0  # Of the regions' means.
    coherence: float = 0.5  # The share of their variance that regions explain, beyond chance.
    twist: float = -3.5  # The logarithm of one less the usual cosine between their normals.
    same_bumps: float = 0.0  # Correlations: of how far patches stand out of their planes, and of their roughness.
    same_roughness: float = 0.0


def detail_of(source: Surface, target: Surface, T: Pose) -> Detail:
    """The defaults, which are those of a poor fit, if too little is shared."""
    shared = _shared(source, target, T)
    if len(shared) < LEAST_PATCHES:
        return Detail()
    places, (off, cosines, *paired) = shared[:, :3].copy(), shared[:, 3:].T
    grid, origin = empty_grid(bounds(places), REGION, 0)
    regions, count = voxel_labels(places, origin, REGION, grid)
    means = (np.bincount(regions, off) / np.bincount(regions))[regions]
    within, total = np.sum((off - means) ** 2) / max(len(off) - count, 1), np.mean(off**2) + 1e-7
    centred = paired - np.mean(paired, axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    return Detail(
        scatter=0.5 * np.log(within + 1e-5),
        offset=0.5 * np.log(np.mean(means**2) + 1e-5),
        coherence=1 - within / total,
        twist=np.log(1 - np.median(cosines) + 1e-4),
        same_bumps=centred[0] @ centred[1],
        same_roughness=centred[2] @ centred[3],
    )


@kernel
def _shared(source: Surface, target: Surface, T: Array) -> Array:
    """For each patch with a partner: its place, their distance and cosine, their two bumps and their two spreads."""
    shared, count = np.empty((len(source.points), 9)), 0
    for i in range(len(source.points)):
        p, n = moved(T, row3(source.centroids, i)), turned(T, row3(source.normals, i))
        j = patch_near(target.nearest, target.origin, 1 / target.voxel, p)
        if j < 0 or min(source.breadth[i], target.breadth[j]) < LEAST_BREADTH:
            continue
        m, gap = row3(target.normals, j), plus(row3(target.centroids, j), p, -1.0)
        off = 0.5 * dot(gap, plus(m, n, 1.0))
        if dot(n, m) > 0.7 and dot(gap, gap) < target.voxel**2:
            row = shared[count]
            row[0], row[1], row[2], row[3], row[4] = *p, min(max(off, -FURTHEST), FURTHEST), dot(n, m)
            row[5] = dot(plus(row3(source.centroids, i), row3(source.points, i), -1.0), row3(source.normals, i))
            row[6] = dot(plus(row3(target.centroids, j), row3(target.points, j), -1.0), m)
            row[7], row[8] = source.spread[i], target.spread[j]
            count += 1
    return shared[:count]
