"""Variants of a part often differ by one hole, which is too little surface for a fit of the whole to notice."""

import cv2
import numpy as np

from snugfit.geometry.poses import Array, Pose, apply, invert
from snugfit.geometry.raster import disc, filled, grown, pieces
from snugfit.picking.likelihood import close_up, sigma_of
from snugfit.picking.ranges import LEAST_FALL, Ranges
from snugfit.synthetic.mesh import Mesh
from snugfit.synthetic.raycast import cast_pinhole

WIDEST = 1.5  # Voxels: the radius of a hole beyond which the whole fit notices it.
SIGMAS = 5.0
LEAST_PIXELS = 5
FAR = np.float32(1e6)


def has_other_holes(mesh: Mesh, T_part_world: Pose, view: Ranges) -> bool:
    """Whether the camera saw into the part where it is solid, or saw its face run on where it has a hole."""
    points = apply(view.T_camera_world @ invert(T_part_world), mesh.vertices)
    if (shown := close_up(view, points)) is None:
        return False
    (seen, lens), middle = shown, float(points[:, 2].mean())
    front, back = _sides(points, mesh.faces, lens, seen.shape)
    least, edge = max(SIGMAS * sigma_of(view, middle), LEAST_FALL), disc(1 + 2 * view.blur + view.wander)
    bored = seen > cv2.dilate(front, edge) + least
    plugged = _plugged(seen, front, back, WIDEST * lens[0] / middle, view, least)
    return bool(pieces(bored | plugged, LEAST_PIXELS))


def _sides(points: Array, faces: Array, lens: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """In each pixel the nearest depth of the mesh, or FAR; and the furthest, or 0."""
    pivot = 2 / points[:, 2].min()  # Mirroring inverse depth keeps each face flat and in its pixels.
    front, met = cast_pinhole(points, faces, lens, shape)
    mirrored = cast_pinhole(points / (pivot * points[:, 2:] - 1), faces, lens, shape)[0]
    return np.where(met < 0, FAR, np.float32(front)), np.asarray(mirrored / (pivot * mirrored - 1), np.float32)


def _plugged(seen: Array, front: Array, back: Array, widest: float, view: Ranges, least: float) -> Array:
    """What lies behind a hole is unknown, but it is no nearer than the part's far side."""
    lid = cv2.morphologyEx(front, cv2.MORPH_OPEN, disc(widest))
    drawn = np.where(front < FAR, front, np.maximum(cv2.dilate(back, disc(widest)), lid))
    pit = cv2.GaussianBlur(np.where(filled(front < FAR) & (lid < FAR), drawn - lid, 0), (0, 0), view.blur)
    deep = cv2.erode(pit, disc(1 + view.wander)) > 1.5 * least
    depth = np.nan_to_num(seen, nan=float(FAR))
    level = cv2.morphologyEx(depth, cv2.MORPH_OPEN, disc(widest))
    flush = (depth - level < least / 2) & (np.abs(level - lid) < least)
    return deep & ~grown(~flush, 1 + view.blur)
