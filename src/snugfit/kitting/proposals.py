"""Refining and verifying the poses that a learnt proposer offers.

A proposal is only ever refined from where it was proposed. Outlines then judge it against every other way in which
the part could lie in that pocket, so a proposer can choose among equals but cannot pass off a worse fit.
"""

from dataclasses import dataclass, replace

import numpy as np

from snugfit.geometry.poses import Pose, apply, furthest_apart, invert, yaw
from snugfit.kitting.fitting import Fit, refine
from snugfit.kitting.matching import assign, unless_rivalled
from snugfit.kitting.planner import Survey
from snugfit.kitting.scene import Part, Pocket
from snugfit.kitting.verify import LEAST_CLEARANCE, Match, mm, verify

SAME_FIT = 0.002  # Two fits that move no point of the outline further apart than this are one.
AS_GOOD = 0.25  # In squared misfit.


@dataclass(frozen=True, eq=False)
class Proposal:
    part: Part
    pocket: Pocket
    poses: list[Pose]  # 3x3 T_pocket_part, likeliest first.


def confirm(survey: Survey, proposals: list[Proposal], max_clearance: float, refined: bool = True) -> list[Match]:
    """One match at most for each part and pocket. Proposals come likeliest first; those that fail are kept last."""
    known = {(match.part, match.pocket): match for match in survey.matches}
    judged = [_judge(each, known.get((each.part, each.pocket)), max_clearance, refined) for each in proposals]
    chosen = assign(judged)
    taken = {thing for match in chosen for thing in (match.part, match.pocket)}
    spare = [match for match in survey.matches if match.part not in taken and match.verdict == "confident"]
    chosen = [unless_rivalled(match, spare) for match in chosen]
    for match in judged:
        if match.verdict == "failed" and taken.isdisjoint(pair := (match.part, match.pocket)):
            chosen.append(match)
            taken.update(pair)
    return chosen


def _judge(proposal: Proposal, known: Match | None, max_clearance: float, refined: bool) -> Match:
    part, pocket = proposal.part, proposal.pocket
    if not refined:
        return _as_proposed(_refined(part, pocket, proposal.poses[0], known, max_clearance), proposal.poses[0])
    matches = []
    for pose in proposal.poses:
        matches.append(_refined(part, pocket, pose, known, max_clearance))
        if matches[-1].verdict == "confident":
            return matches[-1]
    return min(matches, key=lambda match: match.verdict == "failed")


def _refined(part: Part, pocket: Pocket, pose: Pose, known: Match | None, max_clearance: float) -> Match:
    start = [*apply(invert(pose), pocket.outline.centre), -yaw(pose)]
    starts = np.array([start, [*part.outline.centre, start[2]]])
    fit = refine(part.outline, pocket.outline, starts, part.noise, not part.flat)[0]
    own = verify(part, pocket, [fit], max_clearance)
    if known is None:
        return own if own.verdict == "failed" else replace(own, verdict="failed", reason="their sizes differ")
    if furthest_apart(fit.T_pocket_part, known.fit.T_pocket_part, part.outline.points) < SAME_FIT:
        return known
    if own.verdict == "failed":
        return own
    if fit.misfit**2 > known.fit.misfit**2 + AS_GOOD:
        return replace(own, verdict="ambiguous", reason="its outline fits better another way", rivals=[known.fit])
    ways = (known.fit, *known.rivals)
    rivals = [
        way for way in ways if furthest_apart(fit.T_pocket_part, way.T_pocket_part, part.outline.points) >= SAME_FIT
    ]
    doubter = own if known.verdict == "confident" else known
    return replace(own, verdict=doubter.verdict, reason=doubter.reason, rivals=rivals)


def _as_proposed(match: Match, pose: Pose) -> Match:
    """The verdict on the pose itself, given the verdict on what it would be refined into."""
    part = match.part
    outside = match.pocket.outline.distance(apply(pose, part.outline.points))[0]
    clearance = min(float(part.outline.smoothed(-outside, 0.003).min()), match.clearance)
    raw = replace(match, fit=Fit(pose, match.fit.gap, match.fit.misfit), clearance=clearance)
    if match.verdict != "confident":
        return raw
    if match.pocket.painted and furthest_apart(pose, match.fit.T_pocket_part, part.outline.points) < SAME_FIT:
        return raw
    if match.pocket.painted or clearance < LEAST_CLEARANCE * part.noise:
        off = mm(furthest_apart(pose, match.fit.T_pocket_part, part.outline.points))
        return replace(raw, verdict="failed", reason=f"unrefined, it is {off} from where it fits")
    return replace(raw, reason=f"it fits with {mm(clearance)} to spare")
