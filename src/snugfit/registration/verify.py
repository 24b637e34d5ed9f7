"""Whether a pose is safe to act on."""

import numpy as np

from snugfit.errors import Verdict
from snugfit.geometry.jit import kernel
from snugfit.geometry.poses import Array, Pose, apply, invert, rotation_angle
from snugfit.geometry.surface import Surface, cross, dot, moved, patch_near, plus, row3, turned
from snugfit.registration.evidence import BLOCKS, OVERLAPS
from snugfit.registration.prepare import Pair
from snugfit.registration.refine import LEVER, separation
from snugfit.registration.results import Freedom, Registration
from snugfit.registration.search import Candidate

LEAST_SCORE = 0.0  # Log odds. Below this, unrelated objects fit as well.
SURE_SCORE = 3.0
MARGIN = 3.0  # Log odds by which the best pose must lead.
FREE = 0.003  # The stiffness below which a direction is free; it is 1 for a slide into a plane.
NEAR = 0.4  # Voxels within which an unrefined pose counts as the fit that it leads to.
RMSE_POINTS = 1000


def verify(pair: Pair, T: Pose, best: Candidate, others: list[Candidate]) -> Registration:
    """`T` is the pose to return: `best` polished, or as it was proposed. `others` are different poses, best first."""
    rivals = [other for other in others if other.score > max(best.score - MARGIN, LEAST_SCORE - MARGIN)]
    free = _freedoms(pair, best.T)
    verdict, reason = _judge(best, rivals, free)
    if verdict != "failed" and (off := separation(T, best.T)) > NEAR:
        verdict, reason = "failed", f"this pose is about {off * pair.voxel:.2g} away from where the surfaces agree"
        rivals.insert(0, best)
    points = pair.source.points[:: 1 + len(pair.source.points) // RMSE_POINTS].copy()
    rmse = _rms_off(points, pair.finest[1], T) * pair.voxel
    ours, theirs = best.shares[:, OVERLAPS].tolist()
    alternatives = [pair.to_scans(rival.T) for rival in rivals]
    return Registration(pair.to_scans(T), verdict, reason, rmse, ours, theirs, alternatives, free)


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


def _freedoms(pair: Pair, T: Pose) -> list[Freedom]:
    stiffness, middle = _stiffness(pair.source.fine, pair.target.fine, T)
    values, twists = np.linalg.eigh(stiffness + stiffness.T)
    twists = twists[:, values / 2 < FREE]
    if not twists.size:
        return []
    # Of all the free motions, those that turn are separated from those that only slide.
    _, turning, mixes = np.linalg.svd(twists[:3])
    found = []
    for index, twist in enumerate(mixes @ twists.T):
        spin, shift = twist[:3] / LEVER, twist[3:]
        turns = index < len(turning) and turning[index] > 0.15
        axis = spin if turns else shift
        through = middle + (np.cross(spin, shift) / (spin @ spin) if turns else 0)
        axis = pair.T_target_work[:3, :3] @ axis / np.linalg.norm(axis)
        found.append(Freedom("turn" if turns else "slide", axis, apply(pair.T_target_work, through * pair.voxel)))
    return found


@kernel
def _stiffness(source: Surface, target: Surface, T: Array) -> tuple[Array, Array]:
    """How the shared surface resists turns about its middle, and slides; and that middle.

    Each product takes one normal from each scan, so that their noise adds no stiffness.
    """
    shared, count, middle = np.empty((len(source.points), 9)), 0, np.zeros(3)
    for i in range(len(source.points)):
        p, n = moved(T, row3(source.points, i)), turned(T, row3(source.normals, i))
        j = patch_near(target.nearest, target.origin, 1 / target.voxel, p)
        if j >= 0:
            m, gap = row3(target.normals, j), plus(row3(target.points, j), p, -1.0)
            if dot(n, m) > 0.8 and abs(dot(gap, m)) < 0.25 and dot(gap, gap) < target.voxel**2:
                for axis in range(3):
                    shared[count, axis], shared[count, 3 + axis], shared[count, 6 + axis] = p[axis], n[axis], m[axis]
                    middle[axis] += (p[axis] - middle[axis]) / (count + 1)
                count += 1
    stiffness = np.zeros((6, 6))
    for i in range(count):
        arm = plus((0.0, 0.0, 0.0), plus(row3(shared, i), (middle[0], middle[1], middle[2]), -1.0), 1 / LEVER)
        n, m = (shared[i, 3], shared[i, 4], shared[i, 5]), (shared[i, 6], shared[i, 7], shared[i, 8])
        ours, theirs = (*cross(arm, n), *n), (*cross(arm, m), *m)
        for r in range(6):
            for c in range(6):
                stiffness[r, c] += ours[r] * theirs[c] / count
    return stiffness, middle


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
