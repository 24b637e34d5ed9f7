"""A depth camera over a bench, with a tilted view, projector shadows, blur, wandering edges and noise."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from snugfit.geometry.jit import inline, kernel
from snugfit.geometry.poses import Array, apply, rigid
from snugfit.geometry.raster import smooth_where
from snugfit.sensing.camera import Camera
from snugfit.sensing.frame import Frame
from snugfit.synthetic.bench import CELL, Bench


@dataclass(frozen=True)
class Sensor:
    width: int
    height: int
    focal: float  # Pixels.
    distance: float
    baseline: float  # To the projector, which sets the length of shadows.
    noise: float
    blur_px: float
    wander_px: float

    def camera(self, tilt_deg: float = 10.0, distortion: list[float] | None = None) -> Camera:
        """Aimed at the middle of the table."""
        R = Rotation.from_euler("x", 180 + tilt_deg, degrees=True).as_matrix()
        K = np.array([[self.focal, 0, (self.width - 1) / 2], [0, self.focal, (self.height - 1) / 2], [0, 0, 1]])
        return Camera(self.width, self.height, K, distortion, rigid(R, -self.distance * R[:, 2]))


INDUSTRIAL = Sensor(1024, 768, 1100.0, 0.9, 0.25, 0.00015, 0.4, 0.15)
CONSUMER = Sensor(1280, 720, 910.0, 0.72, 0.05, 0.0008, 1.8, 1.0)


def render(bench: Bench, sensor: Sensor = INDUSTRIAL, camera: Camera | None = None, seed: int = 0) -> Frame:
    camera, rng = camera or sensor.camera(), np.random.default_rng(seed)
    if (T := camera.T_world_camera) is None:
        raise ValueError("a rendered camera needs T_world_camera")
    directions = np.dstack([camera.rays, np.ones(camera.rays.shape[:2])]) @ T[:3, :3].T
    projector = apply(T, np.array([sensor.baseline, 0, 0]))
    depth, lit, gray = _cast(bench.heights, bench.shades, bench.origin, T[:3, 3].copy(), projector, directions)

    def field(correlation_px: float) -> Array:
        shrink = max(1, int(correlation_px / 3))
        white = rng.standard_normal((camera.height // shrink, camera.width // shrink), np.float32)
        smooth = cv2.resize(cv2.GaussianBlur(white, (0, 0), correlation_px / shrink), depth.shape[::-1])
        return smooth / smooth.std()

    rows, columns = np.indices(depth.shape, np.float32)
    wander = columns + sensor.wander_px * field(4), rows + sensor.wander_px * field(4)
    depth, lit = (
        cv2.remap(image, *wander, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for image in (depth, lit)
    )
    depth = smooth_where(depth, lit > 0.5, sensor.blur_px, doubt=1e-7)
    depth += sensor.noise * (field(1.5 * sensor.blur_px) + field(90))
    gray = cv2.GaussianBlur(gray, (0, 0), 0.7) * (1 + 0.06 * field(90)) + 0.008 * field(0.5)
    seen = cv2.GaussianBlur(lit, (0, 0), sensor.blur_px) > 0.55
    return Frame(depth * seen, camera, (255 * gray).clip(0, 255).astype(np.uint8))


@inline
def _at(grid: Array, origin: Array, x: float, y: float) -> float:
    row, col = int((y - origin[1]) / CELL + 0.5), int((x - origin[0]) / CELL + 0.5)
    return grid[min(max(row, 0), grid.shape[0] - 1), min(max(col, 0), grid.shape[1] - 1)]


@inline
def _descend(heights: Array, origin: Array, eye: Array, dx: float, dy: float, top: float) -> float:
    """The height at which a ray first meets the bench, moving (dx, dy) for each metre that it drops."""
    z, step = top, CELL / max(np.sqrt(dx * dx + dy * dy), 0.2)
    while True:
        ground = _at(heights, origin, eye[0] + dx * (eye[2] - z), eye[1] + dy * (eye[2] - z))
        if z <= ground:
            return z
        z = max(z - step, ground)


@kernel
def _cast(heights: Array, shades: Array, origin: Array, eye: Array, projector: Array, directions: Array) -> tuple:
    depth: Array = np.empty(directions.shape[:2], np.float32)
    lit, gray, top = np.empty_like(depth), np.empty_like(depth), float(heights.max())
    for row in range(depth.shape[0]):
        for col in range(depth.shape[1]):
            down = -directions[row, col, 2]
            dx, dy = directions[row, col, 0] / down, directions[row, col, 1] / down
            z = _descend(heights, origin, eye, dx, dy, top)
            x, y = eye[0] + dx * (eye[2] - z), eye[1] + dy * (eye[2] - z)
            drop = projector[2] - z
            first = _descend(heights, origin, projector, (x - projector[0]) / drop, (y - projector[1]) / drop, top)
            wall = _at(heights, origin, x, y) > z + 0.001
            depth[row, col], lit[row, col] = (eye[2] - z) / down, first < z + 0.0015
            gray[row, col] = _at(shades, origin, x, y) * (0.55 if wall else 1.0) * (0.5 + 0.5 * lit[row, col])
    return depth, lit, gray
