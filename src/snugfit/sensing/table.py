"""Finding the table: its plane, the way the camera bends it, and the camera's noise on it."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from snugfit.errors import InputError
from snugfit.geometry.poses import Array, Pose, frame_about, rigid
from snugfit.geometry.raster import grown, smooth_where

NEAREST, FARTHEST = 0.1, 3.0  # Metres from the camera; outside, the depth scale is the likely fault.
STEEPEST_VIEW = np.radians(60)  # Between the optical axis and the table's normal.
KIT_HEIGHT = 0.12  # A plane this far above a lower one may be a large kit, and the lower one the table.
BEND_SCALE = 0.025  # Cameras bend a plane over distances like this; parts end more abruptly.
FLATNESS = 0.0008  # A table stays this near its plane, beyond the camera's noise.
TRIALS = 64


@dataclass(frozen=True, eq=False)
class Table:
    """The table's frame has z up, and its origin at the camera's foot."""

    T_table_camera: Pose
    bend: Array  # On the sample grid: how far above its plane the camera reports the bare table.
    noise: float  # One sigma of height on the bare table.
    pixel: float  # Metres that one sample step spans on the table.


def find_table(points: Array, usable: Array) -> Table | None:
    """From a (H, W, 3) grid of camera-frame samples. None if no plane faces the camera."""
    cloud = points[usable]
    if len(cloud) < 50:
        return None
    cloud = cloud[:: max(1, len(cloud) // 800)].astype(np.float64)
    distance = float(np.median(cloud[:, 2]))
    tolerance = FLATNESS + 3 * _roughness(points[..., 2], usable)
    plane = _lowest_broad_plane(cloud, tolerance)
    if plane is not None:
        distance = float(np.median(cloud[np.abs(cloud @ plane[:3] + plane[3]) < 0.01 * distance, 2]))
    if not NEAREST <= distance <= FARTHEST:
        raise InputError(
            f"the table would be {distance:.3g} m from the camera, outside {NEAREST:g} to {FARTHEST:g} m: "
            "check the depth scale (metres per unit)"
        )
    if plane is None:
        return None
    heights = cv2.transform(points, plane[None])
    flat = usable & (np.abs(heights) < tolerance + FLATNESS)
    pairs = flat[:, 1:] & flat[:, :-1]
    if pairs[::3].sum() < 8:
        return None
    pixel = float(np.median(np.linalg.norm(np.diff(points[::3], axis=1)[pairs[::3]], axis=1)))
    bend, noise = fit_sheet(heights, usable, flat, BEND_SCALE / pixel, rounds=3)
    R = frame_about(plane[:3], np.array([1.0, 0, 0])).T
    return Table(rigid(R, [0, 0, plane[3]]), bend, noise, pixel)


def _roughness(depth: Array, usable: Array) -> float:
    """One sigma of depth, from how far each sample lies off the line between its neighbours."""
    bends = np.abs(depth[:, :-2] - 2 * depth[:, 1:-1] + depth[:, 2:])[usable[:, :-2] & usable[:, 1:-1] & usable[:, 2:]]
    return 1.48 * float(np.median(bends[::3])) / np.sqrt(6) if len(bends) else 0.0


def fit_sheet(heights: Array, usable: Array, start: Array, scale: float, rounds: int) -> tuple[Array, float]:
    """The smooth surface near zero that grows from the `start` cells, and the noise about it."""
    shrink = max(1, int(scale / 1.5))
    size = (-(-heights.shape[1] // shrink), -(-heights.shape[0] // shrink))
    bowl, on = _quadratic_terms(*size), start
    for _ in range(rounds):
        on = _without_islands(on)
        share = cv2.resize(on.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        means = cv2.resize(heights * on, size, interpolation=cv2.INTER_AREA) / np.maximum(share, 0.01)
        # A bowl carries the bend across wide gaps; a local mean follows what is left.
        known = share > 0.2
        terms = bowl[known]
        broad = bowl @ np.linalg.solve(terms.T @ terms + 0.01 * np.eye(6), terms.T @ means[known])
        coarse = broad.astype(np.float32) + smooth_where(means - broad, known, scale / shrink, doubt=0.02)
        sheet = cv2.resize(coarse, heights.shape[::-1])
        off = np.abs(heights - sheet)
        noise = 1.48 * float(np.median(off[on][::3])) if on.any() else 0.0
        on = usable & (off < max(3.5 * noise, 0.001))
        on &= ~grown(usable & ~on, 1)
    return sheet, noise


@lru_cache(64)
def _quadratic_terms(width: int, height: int) -> Array:
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], -1)


def _without_islands(mask: Array) -> Array:
    """The floor of a deep pocket lies almost on the table, but is no part of it."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    sizes = np.bincount(labels.ravel(), minlength=count) * (np.arange(count) > 0)
    return (sizes > 0.08 * sizes.max()).take(labels)


def _lowest_broad_plane(cloud: Array, tolerance: float) -> Array | None:
    """(a, b, c, d) with the unit normal towards the camera."""
    corners = cloud[np.random.default_rng(0).integers(len(cloud), size=(3, TRIALS))]
    normals = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    normals *= (-np.sign(normals[:, 2]) / (np.linalg.norm(normals, axis=1) + 1e-30))[:, None]
    offsets = -(normals * corners[0]).sum(1)
    support = (np.abs(cloud @ normals.T + offsets) < tolerance).sum(0) * (-normals[:, 2] > np.cos(STEEPEST_VIEW))
    if support.max() < 0.08 * len(cloud):
        return None
    plane = _fit_plane(cloud, np.append(normals[support.argmax()], offsets[support.argmax()]), tolerance)
    heights = cloud @ plane[:3] + plane[3]
    # A floor far below may fill more of the view than the table, but not its middle.
    off_axis = np.hypot(*(cloud[:, :2] / cloud[:, 2:]).T)
    middle = heights[off_axis < np.quantile(off_axis, 0.2)]
    if np.quantile(middle, 0.2) > 2 * KIT_HEIGHT and (heights > 2 * KIT_HEIGHT).sum() >= 50:
        higher = _lowest_broad_plane(cloud[heights > 2 * KIT_HEIGHT], tolerance)
        return plane if higher is None else higher
    below = np.sort(heights[(heights < -3 * tolerance) & (heights > -KIT_HEIGHT)])
    if len(below):
        counts = np.searchsorted(below, below + 2 * tolerance) - np.arange(len(below))
        if counts.max() > 0.1 * len(cloud):
            plane[3] -= below[counts.argmax()] + tolerance
            plane = _fit_plane(cloud, plane, tolerance)
    return plane


def _fit_plane(cloud: Array, plane: Array, tolerance: float) -> Array:
    for _ in range(3):
        near = cloud[np.abs(cloud @ plane[:3] + plane[3]) < 1.3 * tolerance]
        centre = near.mean(0)
        normal = np.linalg.eigh((near - centre).T @ (near - centre))[1][:, 0]
        normal *= np.sign(normal @ plane[:3])
        plane = np.append(normal, -normal @ centre)
    return plane
