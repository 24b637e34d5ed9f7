"""The last word on a pose: the part is drawn as the camera would see it, blur and all, and compared with the frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from snugfit.geometry.jit import kernel
from snugfit.geometry.poses import Array, Pose, apply, invert
from snugfit.geometry.vectors import dot, moved, plus, turned
from snugfit.picking.ranges import Ranges, point_at
from snugfit.registration.refine import add_pair
from snugfit.synthetic.mesh import Mesh
from snugfit.synthetic.raycast import cast_pinhole

# Sums over the part's pixels, in square voxels:
DRAWN = 0
ODDS = 1  # Log odds of this depth if the part is there, against anything else.
FITS = 2  # Where the depth is the part's.
SQUARES = 3  # Of the residuals there, in sigmas.
PAST = 4  # The camera saw past the part.
BEFORE = 5  # It saw something nearer.
GRAZED = 6  # It saw something nearer by so little that the two would intersect.
KINDS = 7

MODEL_ERROR = 0.06  # Voxels.
SPREAD = 12.0  # Voxels over which the depth of anything else may lie.


def compare(mesh: Mesh, T_part_world: Pose, views: Sequence[Ranges]) -> tuple[Array, Array]:
    """The sums over all views, and the normal equations of a step that would improve them."""
    sums, system = np.zeros(KINDS), np.zeros((6, 7))
    for view in views:
        T_camera_part = view.T_camera_world @ invert(T_part_world)
        points, middle = apply(T_camera_part, mesh.vertices), np.float32(T_camera_part[2, 3])
        if (shown := close_up(view, points)) is None:
            continue
        seen, lens = shown[0] - middle, shown[1]
        drawn, faces = cast_pinhole(points, mesh.faces, lens, seen.shape)
        expected = _as_seen(drawn.astype(np.float32) - middle, faces >= 0, seen, view.blur)
        sigma = sigma_of(view, float(middle))
        _weigh(seen, *expected, lens, float(middle), sigma, view.wander, invert(T_camera_part), sums, system)
    return sums, system


def close_up(view: Ranges, points: Array) -> tuple[Array, Array] | None:
    """The depth around points in the camera's frame, and the lens of that piece of the image."""
    if points[:, 2].min() <= 0:
        return None
    pixels, margin = points[:, :2] / points[:, 2:] * view.lens[:2] + view.lens[2:], 3 * view.blur + 3
    low = np.maximum(pixels.min(0) - margin, 0).astype(int)
    high = np.minimum(pixels.max(0) + margin, view.depth.shape[::-1]).astype(int)
    if (high - low).min() < 3:
        return None
    return view.depth[low[1] : high[1], low[0] : high[0]], view.lens - [0, 0, *low]


def sigma_of(view: Ranges, distance: float) -> float:
    return float(np.hypot(view.noise * distance**2, MODEL_ERROR))


def _as_seen(drawn: Array, mask: Array, seen: Array, blur: float) -> tuple[Array, Array, Array]:
    """The part's share of each blurred pixel, its own depth there, and the depth with what lies beside it mixed in."""
    inside = mask.astype(np.float32)
    share, own = cv2.split(cv2.GaussianBlur(cv2.merge([inside, inside * drawn]), (0, 0), blur))
    rest, known = 1 - share, np.isfinite(seen)
    weights = rest * rest * rest * known
    sums = cv2.merge([weights * np.where(known, seen - own, 0), weights * rest + np.float32(1e-6)])
    beside, total = cv2.split(cv2.GaussianBlur(sums, (0, 0), blur + 1))
    return share, own / (share + np.float32(1e-6)), own + rest * beside / total


@kernel
def _weigh(
    seen: Array, share: Array, own: Array, expected: Array, lens: Array, middle: float, sigma: float, wander: float,
    T_part_camera: Array, sums: Array, system: Array,
) -> None:  # fmt: skip
    per_voxel = lens[0] / middle
    for y in range(1, seen.shape[0] - 1):
        for x in range(1, seen.shape[1] - 1):
            area = share[y, x] / per_voxel**2
            sums[DRAWN] += area
            if share[y, x] < 0.1 or np.isnan(seen[y, x]):
                continue
            dx, dy = 0.5 * (expected[y, x + 1] - expected[y, x - 1]), 0.5 * (expected[y + 1, x] - expected[y - 1, x])
            spread = np.sqrt(sigma * sigma + wander * wander * (dx * dx + dy * dy))  # Edges wander.
            off = seen[y, x] - expected[y, x]
            sigmas = off / spread
            odds = 0.34 * SPREAD / spread / (1 + sigmas * sigmas / 8) ** 4.5
            sums[ODDS] += area * np.log(odds + (0.3 if off < 0 else 0.003))
            if abs(sigmas) > 3.5:
                sums[PAST if off > 0 else BEFORE] += area
                sums[GRAZED] += area * (-0.8 < off < 0)
                continue
            sums[FITS] += area
            sums[SQUARES] += area * sigmas * sigmas
            if expected[y, x] > own[y, x] - spread:  # Otherwise the edge is that of something nearer.
                p = point_at(lens, x, y, middle + own[y, x])
                pull = -dx * per_voxel, -dy * per_voxel, share[y, x] + (dx * p[0] + dy * p[1]) * per_voxel / p[2]
                size = np.sqrt(dot(pull, pull))
                n = turned(T_part_camera, plus((0.0, 0.0, 0.0), pull, 1 / size))
                gap, worth = plus((0.0, 0.0, 0.0), n, -off / size), (size * sigma / spread / per_voxel) ** 2
                add_pair(system, moved(T_part_camera, p), n, n, gap, 3.5 * spread / size, 1e3, worth)
