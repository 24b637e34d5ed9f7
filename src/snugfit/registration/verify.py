"""Whether a pose is safe to act on."""

import numpy as np

from snugfit.errors import Verdict
from snugfit.geometry.jit import kernel
from snugfit.geometry.poses import Array, Pose, apply, invert, rotation_angle
from snugfit.geometry.surface import Surface, patch_near
from snugfit.geometry.vectors import dot, moved, plus, row3
from snugfit.registration.evidence import AGREES, BLOCKS, OVERLAPS
from snugfit.registration.prepare import Pair
from snugfit.registration.refine import LEVER, separation
from snugfit.registration.results import Freedom, Registration
from snugfit.registration.search import Candidate

LEAST_SCORE = -1.5  # Log odds. Below this, unrelated objects fit as well.
SURE_SCORE = 1.0
PLAUSIBLE = 0.7  # A rival this good needs the best pose to lead by more.
MARGIN = 2.0  # Log odds by which the best pose must lead.
FREE = 0.003  # The stiffness below which a direction is free; it is 1 for a slide into a plane.
NEAR = 0.4  # Voxels within which an unrefined pose counts as the fit that it leads to.
TRUE_CLOSENESS = 0.58  # Clean scans of one surface agree by more than this share of their overlap.
RMSE_POINTS = 1000


def verify(pair: Pair, T: Pose, best: Candidate, others: list[Candidate]) -> Registration:
    """`T` is the pose to return: `best` polished, or as it was proposed. `others` are different poses, best first."""
    # A box laid on its other end may overlap more than the true pose, so a good rival counts even if it trails.
    bar = max(best.score, LEAST_SCORE) - MARGIN
    rivals = [other for other in others if other.score > max(min(bar, PLAUSIBLE), bar - 3)]
    if pair.clean and _closeness(best) > TRUE_CLOSENESS + 0.25:
        rivals = [rival for rival in rivals if _closeness(rival) > TRUE_CLOSENESS]
    free = _freedoms(pair, best)
    verdict, reason = _judge(best, rivals, free)
    if verdict == "confident" and pair.clean and _closeness(best) < TRUE_CLOSENESS:
        verdict, reason = "ambiguous", "the surfaces are alike, but differ by more than their noise"
    if verdict != "failed" and (off := separation(T, best.T)) > NEAR:
        verdict, reason = "failed", f"this pose is about {off * pair.voxel:.2g} away from where the surfaces agree"
        rivals.insert(0, best)
    points = pair.source.points[:: 1 + len(pair.source.points) // RMSE_POINTS].copy()
    rmse = _rms_off(points, pair.finest[1], T) * pair.voxel
    ours, theirs = best.shares[:, OVERLAPS].tolist()
    alternatives = [pair.to_scans(rival.T) for rival in rivals]
    return Registration(pair.to_scans(T), verdict, reason, rmse, ours, theirs, alternatives, free)


def _closeness(fit: Candidate) -> float:
    return float(fit.shares[:, AGREES].sum() / (fit.shares[:, OVERLAPS].sum() + 1e-9))


def _judge(best: Candidate, rivals: list[Candidate], free: list[Freedom]) -> tuple[Verdict, str]:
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
    if rivals:
        turn = np.degrees(rotation_angle(invert(best.T) @ rivals[0].T))
        return "ambiguous", f"another pose, turned by {turn:.0f} degrees, fits about as well"
    if best.score < SURE_SCORE:
        return "ambiguous", f"{shared} agree, which is too little to rule out chance"
    return "confident", f"{shared} agree, and no other pose comes close"


def _freedoms(pair: Pair, fit: Candidate) -> list[Freedom]:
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
