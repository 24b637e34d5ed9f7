"""How far an estimated rigid motion is from the true one. Lengths are in the points' unit, angles in radians."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import cKDTree

from snugfit.geometry.poses import Array, Pose, apply, invert, rotation_angle


def rotation_error(estimate: Pose, truth: Pose) -> float:
    return rotation_angle(invert(truth) @ estimate)


def translation_error(estimate: Pose, truth: Pose, at: Array | None = None) -> float:
    """How far apart the two motions put the point `at`, or the origin.

    At a far origin, such as the camera's, a small rotation error dominates: pass the object's centre.
    """
    return add(estimate, truth, np.zeros((1, 3)) if at is None else at[None])


def add(estimate: Pose, truth: Pose, points: Array) -> float:
    """ADD: the mean distance between where the two motions put each of the (N, 3) points."""
    return float(np.linalg.norm(apply(estimate, points) - apply(truth, points), axis=1).mean())


def add_s(estimate: Pose, truth: Pose, points: Array) -> float:
    """ADD-S: the mean distance from each truly placed point to the nearest estimated one, so symmetry is no error."""
    return float(cKDTree(apply(estimate, points)).query(apply(truth, points))[0].mean())


def reprojection_error(estimate: Pose, truth: Pose, points: Array, project: Callable[[Array], Array]) -> float:
    """ADD in an image: `project` takes (N, 3) moved points to (N, 2) pixels."""
    return float(np.linalg.norm(project(apply(estimate, points)) - project(apply(truth, points)), axis=1).mean())
