"""Other explanations of a good fit, which the search does not look for: a symmetry, another size, a mirror image."""

from dataclasses import replace

import numpy as np
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from snugfit.geometry.poses import Array, apply, rigid
from snugfit.registration.prepare import Pair, Side
from snugfit.registration.refine import LEVER, equations, separation, settle
from snugfit.registration.search import SAME, Candidate, search, try_roughly, weigh

OTHER_SIZE = 1.08
CLOSE, BROAD = 0.5, 0.6
SHOVE = 2.0  # Voxels.
AGREEMENT, HULL = 0.15, 0.6  # Voxels.


def other_turns(pair: Pair, best: Candidate) -> list[Candidate]:
    """The source laid on another end or side of what both scans show, as it could lie on a box or a bottle.

    The true pose may share less surface than these do, so the search can pass it over.
    """
    a, b = pair.source, pair.target
    points = np.vstack([apply(best.T, a.fine.points[a.coarse]), b.fine.points[b.coarse]])
    normals = np.vstack([a.fine.normals[a.coarse] @ best.T[:3, :3].T, b.fine.normals[b.coarse]])
    turns = []
    for axes, angles in ((_faces(normals), (90, 180, 270)), (np.linalg.eigh(np.cov(points.T))[1].T, (180,))):
        along = np.sort(points @ axes.T, axis=0)
        centre = (along[len(along) // 100] + along[-1 - len(along) // 100]) / 2 @ axes
        rotations = Rotation.from_rotvec(np.kron(np.array(angles)[:, None], axes), degrees=True).as_matrix()
        turns += [rigid(R, centre - R @ centre) @ best.T for R in rotations]
    poses = try_roughly(pair, np.array(turns), 7)[0]
    return [weigh(pair, T, T, coarsely=True) for T in poses if separation(T, best.T) > 3 * SAME]


def size_gain(pair: Pair, best: Candidate) -> float:
    """How much more of the source would lie on the target if it were larger or smaller, as a logarithm."""
    side, target = pair.source, pair.target.fine
    points, normals = side.fine.points[side.coarse], side.fine.normals[side.coarse]
    middle = (best.middle - best.T[:3, 3]) @ best.T[:3, :3]

    def agreement(scale: float) -> float:
        scaled, T = middle + scale * (points - middle), best.T.copy()
        settle(scaled, normals, target, T, 0.8, 8, 0.02)
        return 1 + scale * equations(scaled, normals, target, T, AGREEMENT, target.voxel, np.empty((6, 7)))[0]

    return float(np.log(max(agreement(OTHER_SIZE), agreement(1 / OTHER_SIZE)) / agreement(1.0)))


def plainness(side: Side) -> tuple[float, float]:
    """The shares of a scan that lie on its convex hull, and on the faces of a box."""
    points, normals = side.fine.points[side.coarse[:150]], side.fine.normals[side.coarse[:150]]
    beyond = normals @ points.T - (normals * points).sum(1)[:, None] > HULL
    return float(np.mean(beyond.mean(1) < 0.03)), float(np.mean(np.abs(normals @ _faces(normals).T).max(1) > 0.95))


def mirror_fit(pair: Pair, best: Candidate) -> Candidate:
    """The best pose of the source's mirror image. It is sought the harder, the more room there is to do better."""
    roomy = best.closeness < CLOSE or best.overlap < BROAD
    return search(replace(pair, source=pair.source.mirrored()), 3 if roomy else 1, 1)[0]


def looseness(pair: Pair, best: Candidate) -> list[float]:
    """The shares of the agreement that are left after a shove in each of the two directions that resist least.

    A sliver of table or a dent can make a round thing seem stiff, but little of the agreement rests on it.
    """

    def agreement(twist: Array) -> float:
        screw = np.zeros((4, 4))
        screw[:3, :3] = np.cross(np.eye(3), twist[:3] / LEVER)
        screw[:3, 3] = twist[3:] - screw[:3, :3] @ best.middle
        return equations(points, normals, target, expm(screw) @ best.T, AGREEMENT, target.voxel, np.empty((6, 7)))[0]

    side, target = pair.source, pair.target.fine
    points, normals = side.fine.points[side.coarse], side.fine.normals[side.coarse]
    twists, still = SHOVE * np.linalg.eigh(best.stiffness)[1].T[:2], agreement(np.zeros(6)) + 1
    return [max(agreement(twist), agreement(-twist)) / still for twist in twists]


def _faces(normals: Array) -> Array:
    """Three axes at right angles, which as many normals as possible follow."""
    axes, free = [], np.ones(len(normals), bool)
    for _ in range(2):
        near = np.abs(normals[free][::4] @ normals.T) > 0.95 if free.any() else np.ones((1, len(normals)), bool)
        own = normals[near[near.sum(1).argmax()]]
        axes.append(np.linalg.eigh(own.T @ own)[1][:, 2])
        free &= np.abs(normals @ axes[0]) < 0.3
    return np.linalg.qr(np.column_stack([*axes, np.cross(axes[0], axes[1])]))[0].T
