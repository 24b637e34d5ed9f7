"""Whether a pose is safe to act on."""

import numpy as np

from snugfit.errors import Verdict
from snugfit.geometry.jit import kernel
from snugfit.geometry.poses import Array, Pose, apply, invert, rotation_angle
from snugfit.geometry.surface import Surface, patch_near
from snugfit.geometry.vectors import dot, moved, plus, row3
from snugfit.registration.evidence import BLOCKS, OVERLAPS
from snugfit.registration.prepare import Pair
from snugfit.registration.probes import other_turns
from snugfit.registration.refine import LEVER, separation
from snugfit.registration.results import Freedom, Registration
from snugfit.registration.risk import chance_of_error, likeness, signs_of
from snugfit.registration.search import Candidate, ranked

LEAST_SCORE = -1.5  # Log odds. Below this, unrelated objects fit as well.
MARGIN, TIE = 2.0, 1.0  # Log odds within which another pose is an alternative, and within which it is as good.
ALIKE = -2.0  # One that overlaps less is an alternative too, from this likeness on.
MOST_RISK = 0.03  # Of one pose. Most confident poses are far safer, so that fewer than one in 200 is wrong.
FREE = 0.003  # The stiffness below which a direction is free; it is 1 for a slide into a plane.
NEAR = 0.4  # Voxels within which an unrefined pose counts as the fit that it leads to.
TRUE_CLOSENESS = 0.58  # Clean scans of one surface agree by more than this share of their overlap.
RMSE_POINTS = 1000

_DOUBTS = {
    "chance": "the scans agree too little to rule out chance: take views that share more",
    "symmetry": "the shape is nearly symmetric, and the alternatives would fit too: add a view of what differs",
    "size": "the scans would fit as well if one were larger, so they may show two sizes of one shape",
    "mirror": "the source's mirror image fits better, so they may show a left one and a right one",
}


def verify(pair: Pair, T: Pose, best: Candidate, others: list[Candidate]) -> Registration:
    """`T` is the pose to return: `best` polished, or as it was proposed. `others` are different poses, best first."""
    free = freedoms(pair, best)
    others = sorted(others + (other_turns(pair, best) if best.score > LEAST_SCORE else []), key=lambda o: -o.score)
    rivals = [other for other in others if other.score > max(best.score, LEAST_SCORE) - MARGIN]
    verdict, reason = _judge(pair, best, rivals, free)
    if verdict == "confident":
        risk, doubt = chance_of_error(signs_of(pair, best, others))
        if risk > MOST_RISK:
            verdict, reason = "ambiguous", _DOUBTS[doubt]
    if verdict == "ambiguous":
        rivals = ranked([other for other in others if other in rivals or likeness(best, other) > ALIKE])
    rivals = [] if verdict == "confident" else rivals
    if verdict != "failed" and (off := separation(T, best.T)) > NEAR:
        verdict, reason = "failed", f"this pose is about {off * pair.voxel:.2g} away from where the surfaces agree"
        rivals.insert(0, best)
    points = pair.source.points[:: 1 + len(pair.source.points) // RMSE_POINTS].copy()
    rmse = _rms_off(points, pair.finest[1], T) * pair.voxel
    ours, theirs = best.shares[:, OVERLAPS].tolist()
    alternatives = [pair.to_scans(rival.T) for rival in rivals]
    return Registration(pair.to_scans(T), verdict, reason, rmse, ours, theirs, alternatives, free)


def _judge(pair: Pair, best: Candidate, rivals: list[Candidate], free: list[Freedom]) -> tuple[Verdict, str]:
    shared = "{:.0%} of the source and {:.0%} of the target".format(*best.shares[:, OVERLAPS])
    if best.score < LEAST_SCORE:
        if best.shares[:, BLOCKS].max() > 0.03:
            return "failed", "the best pose puts one scan where the other's sensor saw empty space"
        return "failed", f"the best pose joins only {shared}, and chance can do as well"
    if rivals and rivals[0].score > best.score + MARGIN:
        return "failed", "a different pose, the first alternative, fits much better"
    if free:
        ways = " and ".join(sorted({freedom.kind for freedom in free}))
        return "ambiguous", f"the shared surface is free to {ways}, as a plane, a cylinder or a sphere is"
    exact = pair.clean and best.closeness > TRUE_CLOSENESS + 0.25
    ties = [rival for rival in rivals if rival.score > best.score - TIE and rival.closeness > TRUE_CLOSENESS * exact]
    if ties:
        turn = np.degrees(rotation_angle(invert(best.T) @ ties[0].T))
        return "ambiguous", f"another pose, turned by {turn:.0f} degrees, fits about as well"
    if pair.clean and best.closeness < TRUE_CLOSENESS:
        return "ambiguous", "the surfaces are alike, but differ by more than their noise"
    return "confident", f"{shared} agree, and no other pose comes close"


def freedoms(pair: Pair, fit: Candidate) -> list[Freedom]:
    values, twists = np.linalg.eigh(fit.stiffness)
    twists = twists[:, values < FREE]
    if not twists.size:
        return []
    # Of all the free motions, those that turn are separated from those that only slide.
    _, turning, mixes = np.linalg.svd(twists[:3])
    found = []
    for index, twist in enumerate(mixes @ twists.T):
        spin, shift = twist[:3] / LEVER, twist[3:]
        turns = index < len(turning) and turning[index] > 0.15
        axis = spin if turns else shift
        through = fit.middle + (np.cross(spin, shift) / (spin @ spin) if turns else 0)
        axis = pair.T_target_work[:3, :3] @ axis / np.linalg.norm(axis)
        found.append(Freedom("turn" if turns else "slide", axis, apply(pair.T_target_work, through * pair.voxel)))
    return found


@kernel
def _rms_off(points: Array, target: Surface, T: Array) -> float:
    squares, count = 0.0, 0.0
    for i in range(len(points)):
        p = moved(T, row3(points, i))
        j = patch_near(target.nearest, target.origin, 1 / target.voxel, p)
        if j >= 0:
            gap = plus(row3(target.points, j), p, -1.0)
            off = dot(gap, row3(target.normals, j))
            if dot(gap, gap) - off * off < target.voxel**2 and abs(off) < 0.5:
                squares, count = squares + off * off, count + 1
    return np.sqrt(squares / count)
