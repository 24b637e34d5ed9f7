"""From the evidence on one seating to a match: whether the part belongs there, and whether it is safe to send."""

from dataclasses import replace

import numpy as np

from snugfit.geometry.poses import invert, rigid
from snugfit.geometry.raster import quantile
from snugfit.kitting import occupancy
from snugfit.kitting.faults import Fault, Reason, because
from snugfit.kitting.model import Form, Kit, Match, Occupancy, Slot
from snugfit.kitting.refine import GAP, Fit
from snugfit.kitting.seating import POOR_MISFIT, Seating
from snugfit.kitting.verify import (
    MOST_RISK,
    asymmetry,
    carried,
    chance_of_jam,
    is_upright,
    planar_covariance,
)
from snugfit.kitting.walls import Walls

ROUNDED_SUPPORT = 17.0
LEAST_HOLD = 0.18  # Of its height, a part must sink into its pocket.
LEVEL = np.radians(4.5)
# For each form: the scale of the solver's sigmas that makes the risks true, and the share of the sigma of the part's
# edge that a whole side of it has in common, since it goes on unseen.
ERRORS = {Form.UPRIGHT: (0.75, 0.0), Form.ROLLED: (0.75, 0.15), Form.LEANING: (1.0, 0.5), Form.FREE: (1.0, 0.5)}


def recognise(seating: Seating, kit: Kit, max_clearance: float) -> Match:
    """Whether the part may be made for this place, and what the place holds. How safe the move is stays open."""
    shape, fit = seating.shape, seating.fit
    outline = (seating.xy + seating.normals * seating.gaps[:, None])[shape.loops == 0]
    if seating.touching.sum() < 8 or not seating.is_held() or seating.is_other_shape():
        return Match(shape, Slot(kit, outline, 0.0, 0.0, Occupancy.UNSEEN), fit, fit.T, 0.0, because(Fault.SHAPE))
    found = seating.finding
    slot = Slot(kit, outline, seating.rim, found.level, found.occupancy, found.reason)
    T_seat_part = rigid(np.eye(3), [0, 0, found.level - shape.base]) @ fit.T
    reason = _mismatch(seating, slot, max_clearance) or found.reason
    return Match(shape, slot, replace(fit, support=seating.support), T_seat_part, fit.gap - seating.taper, reason)


def examine(seating: Seating, kit: Kit, max_clearance: float, usual_gap: float | None = None) -> Match:
    """With the chance that it would not seat. `usual_gap` is the one that the kit gives, if that is known."""
    match = recognise(seating, kit, max_clearance)
    if not match.belongs:
        return match
    shape, fit, room = seating.shape, seating.fit, seating.room()
    # More room than the kit gives is likelier a side of the part that did not show, and nothing says which side.
    unseen = max(fit.gap - (usual_gap or fit.gap), 0.0) * (0.3 if is_upright(shape) else 1.0)
    room, (scale, hidden) = replace(room, gaps=room.gaps - unseen), ERRORS[shape.form]
    between = seating.walls.grid.sigma_between(shape.centre, match.slot.centre)
    shared = float(np.linalg.norm([between, hidden * quantile(seating.points[:, -1], 0.7), unseen / 2]))
    risk, sigma = chance_of_jam(room, planar_covariance(fit, scale * max(seating.misfit, 0.8), shared))
    clearance, reason = float(room.gaps.min()), match.reason or _doubt(seating)
    if reason is None and risk > MOST_RISK:
        reason = because(Fault.TIGHT, max(clearance, 0.0), 2.5 * sigma)
    if reason is None and seating.covers_a_pocket():
        reason = because(Fault.COVERS)
    return replace(match, clearance=clearance, reason=reason, risk=risk)


def seats_alike(walls: Walls, best: Match, other: Fit) -> bool:
    """Whether the part would seat this other way too, if the best one is right."""
    shape = best.shape
    if asymmetry(shape, invert(best.fit.T) @ other.T, 2.0) > 0.85 * (max(best.clearance, 0.0) + 0.5 * walls.grid.noise):
        return False
    # Its underside may be the floor as the best way meets it, and the other way must leave room for that.
    margin = 2.5 * walls.grid.smear if is_upright(shape) else walls.grid.smear - best.fit.gap / 2
    inner = shape.columns[shape.columns[:, 4] >= min(margin, 0.6 * shape.columns[:, 4].max()), :2]
    (one, seen), (another, also) = (walls.under(carried(fit.T, inner)) for fit in (best.fit, other))
    one, another = np.maximum(one, best.slot.seat), np.maximum(another, best.slot.seat)
    known = seen & also
    if known.mean() < 0.3:
        return is_upright(shape)
    return (
        quantile(np.abs(one - another)[known], 0.93)
        < occupancy.LEAST_BUMP + (8 if is_upright(shape) else 1.5) * walls.grid.noise
    )


def _mismatch(seating: Seating, slot: Slot, max_clearance: float) -> Reason | None:
    if slot.occupancy is Occupancy.FILLED:
        return because(Fault.TOO_SHALLOW)
    if seating.is_nest and not (slot.occupancy is Occupancy.FREE and seating.walls.may_nest):
        return because(Fault.SHAPE)  # Any few things surround something.
    gap, gap_sigma = seating.fit.gap - seating.taper, 0.8 * np.sqrt(seating.fit.covariance[GAP, GAP])
    if gap < -2 * gap_sigma - (0.7 * seating.walls.grid.cell if seating.painted else 0):
        return because(Fault.TOO_LARGE)
    if gap > max_clearance + gap_sigma:
        return because(Fault.TOO_SMALL, gap)
    if not seating.painted and not seating.is_nest and slot.rim - slot.seat < LEAST_HOLD * seating.shape.height:
        return because(Fault.TOO_SHALLOW)
    return None


def _doubt(seating: Seating) -> Reason | None:
    if seating.shape.form is Form.LEANING and seating.is_level:  # In a moulded floor it would be the part's own shape.
        return because(Fault.TILTED, seating.shape.lean)
    if (tilt := seating.tilt()) > LEVEL:
        return because(Fault.TILTED, round(np.degrees(tilt)))
    # Many things have much the same rounded outline, so such a part needs more support.
    rounded = seating.shape.form in (Form.FREE, Form.LEANING) and seating.support < ROUNDED_SUPPORT
    return because(Fault.POOR_FIT) if seating.misfit > POOR_MISFIT or rounded else None
