"""Settling the poses that an outside proposer offers.

Geometry then judges them against every other way in which the part could lie there, so a proposer can choose among
equals but cannot pass off a worse fit.
"""

from dataclasses import replace

import numpy as np

from snugfit.geometry.poses import Pose, apply, furthest_apart, level_part, lifted
from snugfit.kitting.faults import Fault, because
from snugfit.kitting.model import Match, Shape
from snugfit.kitting.verify import SAME_POSE

AGREEMENT = 0.004  # The mean gap between two outlines that lie in one place.


def settle_offer(shape: Shape, like: Match, poses: list[Pose], refined: bool = True) -> Match:
    """`poses` are planar, the likeliest first. Unless they are to be `refined`, the first is verified as it stands."""
    kit = like.slot.kit
    own = kit.settle(shape, like)
    if not own.belongs:
        return own
    if like.slot.number is not None:  # It is for the recipe to say which way round a print goes.
        agreed = any(_outlines_apart(shape, own.T_seat_part, pose) < AGREEMENT for pose in poses)
        return own if agreed else replace(own, reason=own.reason or because(Fault.NOT_PROPOSED))
    corners = np.pad(shape.outline, ((0, 0), (0, 1)))
    for pose in poses:
        offered = kit.settle(shape, like, np.array([lifted(pose)]))
        ways = [own.T_seat_part, *own.rivals]
        rivals = [way for way in ways if furthest_apart(offered.T_seat_part, way, corners) > SAME_POSE + own.clearance]
        if offered.belongs and (len(rivals) < len(ways) or shape.is_round):
            match = replace(offered, reason=own.reason or offered.reason, rivals=rivals)
            return match if refined else _as_offered(match, pose)
    return replace(own, reason=because(Fault.NOT_PROPOSED))


def _outlines_apart(shape: Shape, T: Pose, pose: Pose) -> float:
    one, other = apply(level_part(T, np.append(shape.centre, shape.base)), shape.outline), apply(pose, shape.outline)
    return float(np.linalg.norm(one[::3, None] - other, axis=2).min(1).mean())


def _as_offered(match: Match, pose: Pose) -> Match:
    """The verdict on the pose itself, given that on what it would be refined into."""
    shape, T = match.shape, lifted(pose, match.T_seat_part[2, 3])
    outline = shape.silhouette[:, :2]
    offsets = apply(pose, outline) - apply(level_part(match.T_seat_part, np.zeros(3)), outline)
    off = float((offsets * (shape.silhouette[:, 2:4] @ pose[:2, :2].T)).sum(1).max())
    unsafe = because(Fault.UNREFINED, off) if off > 0.5 * match.clearance else None
    return replace(match, T_seat_part=T, clearance=match.clearance - off, reason=match.reason or unsafe)
