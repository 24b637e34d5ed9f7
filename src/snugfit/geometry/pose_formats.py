"""A 4x4 pose as robots write it: ROS's position and quaternion, and Universal Robots' rotation vector."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from snugfit.errors import InputError
from snugfit.geometry.poses import RIGID_TOLERANCE, Pose, as_numbers, as_pose, rigid

FORMATS = ("matrix", "ros", "ur")


def to_ros(T: ArrayLike) -> tuple[list[float], list[float]]:
    """The position [x, y, z] and the quaternion [x, y, z, w] of a geometry_msgs/Pose, with w >= 0."""
    pose = as_pose(T, "the pose")
    return pose[:3, 3].tolist(), Rotation.from_matrix(pose[:3, :3]).as_quat(canonical=True).tolist()


def from_ros(position: ArrayLike, quaternion: ArrayLike) -> Pose:
    xyzw = _vector(quaternion, 4, "a quaternion is [x, y, z, w]")
    if abs((length := np.linalg.norm(xyzw)) - 1) > RIGID_TOLERANCE:
        raise InputError(f"a quaternion has length 1, not {length:.3g}")
    return rigid(Rotation.from_quat(xyzw).as_matrix(), _vector(position, 3, "a position is [x, y, z]"))


def to_ur(T: ArrayLike) -> list[float]:
    """[x, y, z, rx, ry, rz] in metres, with the axis times the angle in radians, as `movel` takes."""
    pose = as_pose(T, "the pose")
    return [*pose[:3, 3].tolist(), *Rotation.from_matrix(pose[:3, :3]).as_rotvec().tolist()]


def from_ur(pose: ArrayLike) -> Pose:
    values = _vector(pose, 6, "a UR pose is [x, y, z, rx, ry, rz]")
    if np.linalg.norm(values[3:]) > 2 * np.pi + 1e-3:
        raise InputError("a UR pose's rotation vector is in radians, and this one is longer than a full turn")
    return rigid(Rotation.from_rotvec(values[3:]).as_matrix(), values[:3])


def to_row(T: ArrayLike, name: str) -> list[float]:
    """16 numbers by rows, 7 for "ros" or 6 for "ur"."""
    check_format(name)
    if name == "ros":
        position, quaternion = to_ros(T)
        return position + quaternion
    return to_ur(T) if name == "ur" else as_pose(T, "the pose").ravel().tolist()


def from_row(row: ArrayLike, name: str) -> Pose:
    check_format(name)
    if name == "ros":
        values = _vector(row, 7, "a ROS pose is x y z qx qy qz qw")
        return from_ros(values[:3], values[3:])
    return from_ur(row) if name == "ur" else as_pose(_vector(row, 16, "a matrix has 16 numbers").reshape(4, 4), "it")


def check_format(name: str) -> None:
    if name not in FORMATS:
        raise InputError(f"the pose format must be one of {', '.join(FORMATS)}, not {name!r}")


def _vector(value: ArrayLike, length: int, rule: str) -> Pose:
    numbers = as_numbers(value, "the pose")
    if numbers.shape != (length,):
        raise InputError(f"{rule}, but this has {numbers.size} numbers")
    if np.abs(numbers).max() > 1e9:
        raise InputError(f"{rule}, but this holds {np.abs(numbers).max():.3g}")
    return numbers
