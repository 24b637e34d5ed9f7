"""Free, filled, obstructed or unseen: the one judgement of what a slot holds, from the heights over its floor."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from snugfit.geometry.poses import Array
from snugfit.geometry.raster import quantile
from snugfit.kitting.faults import Fault, Reason, because
from snugfit.kitting.model import Occupancy

LEAST_SEEN = 0.18  # Of a floor. The rest may lie in the shadow of its own walls.
LEAST_BUMP = 0.0012  # A part that rests this much too high is not seated.
NOISES = 4.3  # Sigmas of height that noise does not reach anywhere on one floor.
LEAST_BUMP_AREA = 0.002**2
FOOTING = 0.45  # Bumps that span this share of a part's outline are pads or ribs, and it rests on them.


@dataclass(frozen=True, eq=False)
class Floor:
    """Places under a part, were it in its slot."""

    xy: Array  # (N, 2)
    rises: Array  # Of the surface seen there, over the one expected. They may share an unknown offset.
    seen: Array
    slack: Array  # How much higher than noise explains a place may look, as it does beside a blurred wall.
    noise: float
    area: float  # That each place stands for.
    smear: float  # A narrower bump may be an error of the camera.

    @property
    def tolerance(self) -> Array:
        return max(LEAST_BUMP, NOISES * self.noise) + self.slack


@dataclass(frozen=True)
class Finding:
    occupancy: Occupancy
    level: float  # The rise at which a part would rest.
    reason: Reason | None = None


def judge(floor: Floor, full: float, level: float | None = None, may_have_pads: bool = False) -> Finding:
    """`full` is the rise from which the slot counts as filled. `level` is that of the empty floor, if it is known."""
    if floor.seen.mean() < LEAST_SEEN:
        return Finding(Occupancy.UNSEEN, float(floor.rises.min()), because(Fault.UNSEEN))
    clear = floor.seen & (floor.slack <= quantile(floor.slack[floor.seen], 0.6))
    usual = quantile(floor.rises[clear], 0.5)
    if usual >= full:
        return Finding(Occupancy.FILLED, usual)
    level = usual if level is None else level
    # A dark or shadowed floor is noisier than the table. A chip is too small to change this.
    steps = np.abs(floor.rises[clear] - usual)
    floor = replace(floor, noise=max(floor.noise, min(1.48 * quantile(steps, 0.5), 2.5 * floor.noise)))
    bumps = floor.seen & (floor.rises > level + floor.tolerance)
    if bumps.sum() * floor.area < max(LEAST_BUMP_AREA, 2 * floor.area, 0.8 * floor.smear**2):
        return Finding(Occupancy.FREE, level)
    top = quantile(floor.rises[bumps], 0.8)
    if may_have_pads and top < full and _carry(floor, bumps & (floor.slack < LEAST_BUMP), top):
        return Finding(Occupancy.FREE, top)
    return Finding(Occupancy.OBSTRUCTED, level, because(Fault.OBSTRUCTED, top - level))


def _carry(floor: Floor, bumps: Array, top: float) -> bool:
    """Whether the bumps end level with each other, and lie so far apart that a part would not rock on them."""
    tolerance = max(LEAST_BUMP / 2, 2 * floor.noise)
    pads = bumps & (np.abs(floor.rises - top) < tolerance)
    if pads.sum() < max(3, 0.5 * bumps.sum()) or np.mean(floor.rises[bumps] > top + 2 * tolerance) > 0.02:
        return False
    spans = (cv2.contourArea(cv2.convexHull(np.float32(1000 * xy))) for xy in (floor.xy[pads], floor.xy))
    return bool(next(spans) > FOOTING * next(spans))
