"""Made-up samples for a hand-eye calibration, with their truth."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from snugfit.geometry.poses import Array, Pose, invert, rigid
from snugfit.sensing.calibration_board import Board
from snugfit.sensing.camera import Camera

DOWN = np.diag([1.0, -1, -1])
BOARD_PIXELS = 160  # To a square of the picture that is sampled.


class Session(NamedTuple):
    T_base_tool: list[Pose]
    T_camera_target: list[Pose]
    T_mount_camera: Pose
    T_base_camera: Pose  # From where the table, z = 0 about (0.5, 0), is seen afterwards.


def jolt(rng: np.random.Generator, shift: float, turn_deg: float) -> Pose:
    """A random motion with these sigmas on each axis."""
    return rigid(Rotation.from_rotvec(rng.normal(0, turn_deg, 3), degrees=True).as_matrix(), rng.normal(0, shift, 3))


def exact_session(rng: np.random.Generator, mount: str, count: int = 15, tilt_deg: float = 35.0) -> Session:
    """The target, tilted by up to `tilt_deg` and spun by up to 90°, 0.5 m from a wrist camera or 0.8 m from a fixed."""
    T_tool_thing = rigid(np.eye(3), [0.04, -0.03, 0.05]) @ jolt(rng, 0.01, 3)  # The camera, or else the target.
    T_base_target = rigid(DOWN, [0.5, 0, 0])
    T_base_camera = T_base_target @ jolt(rng, 0, 5) @ rigid(np.eye(3), [0, 0, -0.5 if mount == "wrist" else -0.9])
    tools, targets = [], []
    for _ in range(count):
        heading, spin = rng.uniform(0, 2 * np.pi), rng.uniform(-np.pi / 2, np.pi / 2)
        tilt = np.radians(tilt_deg) * np.sqrt(rng.random()) * np.array([np.cos(heading), np.sin(heading), 0])
        R = (Rotation.from_rotvec(tilt) * Rotation.from_rotvec([0, 0, spin])).as_matrix()
        distance = 0.5 if mount == "wrist" else 0.8
        targets.append(rigid(R, rng.uniform([-0.15, -0.1, distance - 0.08], [0.15, 0.1, distance + 0.08])))
        T_base_thing = T_base_target @ invert(targets[-1]) if mount == "wrist" else T_base_camera @ targets[-1]
        tools.append(T_base_thing @ invert(T_tool_thing))
    return Session(tools, targets, T_tool_thing if mount == "wrist" else T_base_camera, T_base_camera)


def error_at_table(session: Session, T_mount_camera: Pose) -> float:
    """The mean distance by which a calibration misplaces points on 400 by 300 mm of the table."""
    x, y = np.meshgrid(np.linspace(0.3, 0.7, 5), np.linspace(-0.15, 0.15, 5))
    points = np.stack([x, y, 0 * x, 1 + 0 * x]).reshape(4, -1)
    error = session.T_base_camera @ invert(session.T_mount_camera) @ T_mount_camera @ invert(session.T_base_camera)
    return float(np.linalg.norm(error @ points - points, axis=0).mean())


def board_image(board: Board, camera: Camera, T_camera_target: Pose) -> Array:
    """A slightly blurred 8-bit image of the board, on gray."""
    picture = cv2.GaussianBlur(board.picture(BOARD_PIXELS), (0, 0), 1.5)
    T = invert(T_camera_target)
    rays = np.insert(camera.rays, 2, 1, axis=2) @ T[:3, :3].T
    hits = (T[:3, 3] - rays * (T[2, 3] / rays[..., 2:]))[..., :2]
    places = hits * BOARD_PIXELS / board.square + (np.array(picture.shape[::-1]) - 1) / 2
    return cv2.GaussianBlur(
        cv2.remap(picture, places.astype(np.float32), None, cv2.INTER_LINEAR, borderValue=110), (0, 0), 0.6
    )
