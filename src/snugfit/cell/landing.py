"""Whether a part went down where it was sent, from the frames before and after the move."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from snugfit.geometry.poses import Array, Pose, apply, invert, rigid
from snugfit.geometry.raster import shrunk
from snugfit.kitting.results import Step
from snugfit.kitting.steps import RELEASE_HEIGHT
from snugfit.sensing.heightmap import Heightmap

LEAST_RISE = 0.002  # A part is raised when it stands this much too high, beyond the camera's noise.
NOISES = 2.5
PLAY = 0.003  # It may slide this far in its pocket, so its rim tells nothing.
LEAST_POINTS = 20


@dataclass(frozen=True, eq=False)
class Landing:
    state: Literal["seated", "raised", "elsewhere", "unseen"]
    rise: float = 0.0  # Of its highest side over where that should be.
    T_found_seated: Pose | None = None  # In the world: from where it should lie to where a raised part does.


def find_landing(before: Heightmap, after: Heightmap, outline: Array, step: Step) -> Landing:
    """Compare the part's top, as seen inside `outline` before the step and moved by it, with what is there now."""
    corners = before.to_cells(apply(invert(before.T_frame_table), outline)[:, :2])
    inside = cv2.fillPoly(np.zeros(before.heights.shape, np.uint8), [np.rint(corners).astype(np.int32)], (1,))
    top = shrunk(inside.view(bool), (PLAY + 1.5 * before.blur) / before.cell) & before.seen
    points = np.column_stack([before.xy(top), before.heights[top]])[::3]
    sent = apply(invert(after.T_frame_table) @ step.motion @ before.T_frame_table, points)
    if len(sent) < LEAST_POINTS:
        return Landing("unseen")
    # The step allowed for the camera's bending of the table, which heights leave out.
    sent[:, 2] -= RELEASE_HEIGHT + before.bend_at(sent[:1, :2]) - before.bend_at(points[:1, :2])
    sent = sent[seen_at(after, sent[:, :2])]
    if len(sent) < LEAST_POINTS:
        return Landing("unseen")
    centre, excess = sent.mean(0), after.heights_at(sent[:, :2]) - sent[:, 2]
    basis, limit = np.insert(sent[:, :2] - centre[:2], 2, 1, axis=1), LEAST_RISE + NOISES * after.noise
    plane, fits = _robust_plane(basis, excess, limit / 2)
    rise = float((basis @ plane).max())
    if fits < 0.6 or plane[2] < -limit:
        return Landing("elsewhere")
    if rise < limit:
        return Landing("seated", rise)
    R = Rotation.from_rotvec(np.arctan([plane[1], -plane[0], 0])).as_matrix()
    T_table = rigid(R, centre - R @ centre + [0, 0, plane[2]])
    return Landing("raised", rise, after.T_frame_table @ T_table @ invert(after.T_frame_table))


def seen_at(view: Heightmap, xy: Array) -> Array:
    """Which of (N, 2) places on the table the camera measured."""
    cells = np.rint(view.to_cells(xy)).astype(int)
    inside: Array = np.asarray(((cells >= 0) & (cells < view.heights.shape[::-1])).all(1))
    inside[inside] = view.seen[cells[inside, 1], cells[inside, 0]]
    return inside


def _robust_plane(basis: Array, values: Array, tolerance: float) -> tuple[Array, float]:
    """The plane that most values follow, and the share of them within `tolerance` of it."""
    weights = np.ones(len(values))
    for _ in range(6):
        plane = np.linalg.lstsq(basis * weights[:, None], values * weights)[0]
        misses = np.abs(basis @ plane - values)
        weights = 1 / np.hypot(1, 2 * misses / tolerance)
    return plane, float((misses < 1.5 * tolerance).mean())
