"""Whether a part went down where it was sent, from the frames before and after the move."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from snugfit.geometry.poses import Array, Pose, apply, invert, rigid
from snugfit.geometry.raster import grown, shrunk
from snugfit.kitting.results import Step
from snugfit.kitting.steps import RELEASE_HEIGHT
from snugfit.sensing.heightmap import Heightmap

LEAST_RISE = 0.002  # A part is raised when it stands this much too high, beyond the camera's noise.
NOISES = 1.5
PLAY = 0.002  # It may slide this far in its pocket, so its rim tells nothing.
LEAST_POINTS = 20
LEAST_SHARE = 0.25  # Of its top, which is all that a steeply leaning part may show where it was sent.
AROUND = 0.02
PLANES = 80
STEEPEST = 1.2  # Rise over run; a part that leans further has fallen over.
GRIP_ROOM = 0.004
KIT_REACH, KIT_SHIFT_AREA = 0.12, 0.01**2  # A kit has moved if this much of it, this near the place, is now table.


@dataclass(frozen=True, eq=False)
class Landing:
    """`"shifted"`: the part may be down, but the kit moved after the look that the step came from."""

    state: Literal["seated", "shifted", "raised", "elsewhere", "unseen"]
    rise: float = 0.0  # Of its highest side over where that should be.
    T_found_seated: Pose | None = None  # In the world: from where it should lie to where it does.
    grip: Array | None = None  # (3,) a world point, on the part as it should lie, at which to take it back.


def find_landing(before: Heightmap, after: Heightmap, outline: Array, step: Step) -> Landing:
    """Compare the part's top, as seen inside `outline` before the step and moved by it, with what is there now."""
    corners = before.to_cells(apply(invert(before.T_frame_table), outline)[:, :2])
    part = cv2.fillPoly(np.zeros(before.heights.shape, np.uint8), [np.rint(corners).astype(np.int32)], (1,)).view(bool)
    top = shrunk(part, (PLAY + 1.5 * before.blur) / before.cell) & before.seen
    points = np.column_stack([before.xy(top), before.heights[top]])[::2]
    sent = apply(invert(after.T_frame_table) @ step.motion @ before.T_frame_table, points)
    if len(sent) < LEAST_POINTS or (known := seen_at(after, sent[:, :2])).sum() < LEAST_POINTS:
        return Landing("unseen")
    # The step allowed for the camera's bending of the table, which heights leave out.
    sent[:, 2] -= RELEASE_HEIGHT + before.bend_at(sent[:1, :2]) - before.bend_at(points[:1, :2])
    centre, limit = sent.mean(0), LEAST_RISE + NOISES * after.noise
    basis, excess = np.insert(sent[:, :2] - centre[:2], 2, 1, axis=1), after.heights_at(sent[:, :2]) - sent[:, 2]
    excess -= _drift(before, after, sent, limit)
    plane, found = _find_top(basis, excess, known, limit)
    rise = float((basis[found] @ plane).max(initial=0))
    if found.sum() < (0.6 if rise < limit else LEAST_SHARE) * known.sum() or (rise < limit and plane[2] < -limit):
        return Landing("elsewhere")
    if rise < limit and not _kit_moved(before, after, part, step.place):
        return Landing("seated", rise)
    state: Literal["raised", "shifted"] = "raised" if rise >= limit else "shifted"
    if (heights_over(after, apply(before.T_frame_table, points)) > after.least_step).mean() > 0.05:
        return Landing(state, rise)  # Something now stands where the part lay, so it cannot go back there.
    normal = np.append(-plane[:2], 1)
    R = Rotation.align_vectors([normal], [[0, 0, 1]])[0].as_matrix()
    spot = _grip(sent, found, apply(invert(after.T_frame_table), step.place))
    grip = sent[spot] + [0, 0, after.bend_at(centre[None, :2])[0]]
    T = after.T_frame_table @ rigid(R, grip - R @ grip + [0, 0, basis[spot] @ plane]) @ invert(after.T_frame_table)
    return Landing(state, rise, T, apply(after.T_frame_table, grip))


def seen_at(view: Heightmap, xy: Array) -> Array:
    """Which of (N, 2) places on the table the camera measured."""
    cells = np.rint(view.to_cells(xy)).astype(int)
    inside: Array = np.asarray(((cells >= 0) & (cells < view.heights.shape[::-1])).all(1))
    inside[inside] = view.seen[cells[inside, 1], cells[inside, 0]]
    return inside


def heights_over(view: Heightmap, points: Array) -> Array:
    """The height of whatever was seen over or under (N, 3) world points; 0 on the bare table."""
    xy = apply(invert(view.T_frame_table), points)[:, :2]
    cells = view.to_cells(xy)
    return view.heights_at(xy) * ((cells >= 0) & (cells < view.heights.shape[::-1])).all(1)


def _find_top(basis: Array, excess: Array, known: Array, limit: float) -> tuple[Array, Array]:
    """The plane that the excess height follows over most of the part, and where it does.

    Beside a leaning part the camera sees the kit, which is level and low, so such a plane counts for less.
    """
    triples = np.random.default_rng(0).choice(np.flatnonzero(known), (PLANES, 3))
    planes = (np.linalg.pinv(basis[triples]) @ excess[triples, None])[..., 0]
    fitted = planes @ basis.T
    near = known & (np.abs(fitted - excess) < 0.7 * limit)
    rises = np.where(near, fitted, 0).max(1) > limit
    score = near.sum(1) * np.where(~rises & (planes[:, 2] < -limit), 0.4, 1)
    found = near[(score * (np.linalg.norm(planes[:, :2], axis=1) < STEEPEST)).argmax()]
    for _ in range(3):
        plane = np.linalg.lstsq(basis[found], excess[found])[0]
        found = known & (np.abs(basis @ plane - excess) < 0.7 * limit)
    return plane, found


def _drift(before: Heightmap, after: Heightmap, sent: Array, limit: float) -> float:
    """How much higher the later frame shows the kit round the pocket, since a camera's bending changes."""
    offsets = sent[::5] - sent.mean(0)
    around = sent[::5] + offsets * AROUND / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-6)
    points = apply(after.T_frame_table, around)
    change = heights_over(after, points) - heights_over(before, points)
    same = (np.abs(change) < limit) & (heights_over(before, points) > before.least_step)
    return float(np.median(change[same])) if same.sum() > LEAST_POINTS else 0.0


def _grip(sent: Array, found: Array, planned: Array) -> int:
    """The point nearest the planned one, of those well inside what was found."""
    room = cKDTree(sent[~found, :2]).query(sent[:, :2])[0] if not found.all() else np.full(len(sent), np.inf)
    cost = np.linalg.norm(sent[:, :2] - planned[:2], axis=1) - 4 * np.minimum(room, 2 * GRIP_ROOM)
    return int(np.where(found, cost, np.inf).argmin())


def _kit_moved(before: Heightmap, after: Heightmap, part: Array, place: Array) -> bool:
    edge = (0.001 + 1.5 * before.blur) / before.cell
    standing = shrunk(before.heights > 2 * before.least_step, edge) & ~grown(part, 4 * edge) & before.seen
    points = apply(before.T_frame_table, np.column_stack([before.xy(standing), before.heights[standing]]))[::3]
    points = points[np.linalg.norm(points - place, axis=1) < KIT_REACH]
    bare = (heights_over(after, points) < 0.5 * after.least_step) if len(points) else np.zeros(0)
    return bool(3 * bare.sum() * before.cell**2 > KIT_SHIFT_AREA)
