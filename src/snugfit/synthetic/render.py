"""A depth camera with a real one's faults: a tilted view, projector shadows, blur, wandering edges and noise."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from snugfit.errors import InputError
from snugfit.geometry.jit import kernel
from snugfit.geometry.poses import Array, Pose, rigid
from snugfit.sensing.camera import Camera
from snugfit.sensing.frame import Frame
from snugfit.synthetic.mesh import Mesh
from snugfit.synthetic.raycast import cast

GRAZING = 0.15  # A face at a smaller cosine to the ray returns too little light.
DROPOUT_SIGMAS = 3.2  # Specks without depth lie where a smooth random field passes this.
SHADOW_LIGHT = 0.45
SLOW_PX = 80.0  # The reach of the depth image's warp and of uneven lighting.
BANK_MARGIN = 384  # Fine noise is cut at random from a stored field this many pixels larger than the image.


class Subject(Protocol):
    def mesh(self) -> Mesh: ...


@dataclass(frozen=True)
class Sensor:
    width: int
    height: int
    focal: float  # Pixels.
    distance: float
    baseline: float  # To the projector, which sets the length of shadows.
    noise: float  # One sigma of depth.
    blur_px: float
    wander_px: float  # One sigma of an edge's place.
    warp: float = 0.0  # One sigma of the slow bending of the whole image.
    depth_step: float = 0.0001
    max_tilt_deg: float = 20.0
    clearance: float = 0.0015  # Of the pockets that such a camera is asked to fill.

    def camera(self, tilt_deg: float = 10.0, distortion: list[float] | None = None) -> Camera:
        """Aimed at the middle of the table."""
        return self._aimed([180 + tilt_deg, 0, 0], np.zeros(2), distortion)

    def mounted(self, rng: np.random.Generator) -> Camera:
        """As someone might mount it: tilted either way, a little askew, with its centre off the image's."""
        tilt = self.max_tilt_deg * rng.uniform(0.3, 1) * rng.choice([-1, 1])
        return self._aimed([180 + tilt, *rng.normal(0, 1.2, 2)], rng.normal(0, 0.005 * self.width, 2), None)

    def _aimed(self, angles_deg: list[float], off_centre: Array, distortion: list[float] | None) -> Camera:
        R = Rotation.from_euler("xyz", angles_deg, degrees=True).as_matrix()
        K = np.diag([self.focal, self.focal, 1])
        K[:2, 2] = (np.array([self.width, self.height]) - 1) / 2 + off_centre
        return Camera(self.width, self.height, K, distortion, rigid(R, -self.distance * R[:, 2]))


INDUSTRIAL = Sensor(1024, 768, 1100.0, 0.9, 0.25, 0.00015, 0.4, 0.15, 0.0001, 0.0001, 20.0, 0.0015)
CONSUMER = Sensor(1280, 720, 910.0, 0.72, 0.05, 0.0008, 1.8, 1.0, 0.0008, 0.001, 10.0, 0.0024)
SENSORS = {"industrial": INDUSTRIAL, "consumer": CONSUMER}


def render(
    subject: Mesh | Subject,
    sensor: Sensor = INDUSTRIAL,
    camera: Camera | None = None,
    seed: int | np.random.Generator = 0,
) -> Frame:
    """A noisy frame with intensity. `camera` replaces the sensor's own lens and pose; the faults remain its own."""
    camera = camera or sensor.camera()
    if camera.T_world_camera is None:
        raise InputError("a rendered camera needs T_world_camera")
    mesh = subject if isinstance(subject, Mesh) else subject.mesh()
    depth, gray = sense(mesh, *cast(mesh, camera, camera.T_world_camera), sensor, camera, np.random.default_rng(seed))
    return Frame(depth, camera, gray)


def sense(
    mesh: Mesh, depth: Array, face: Array, sensor: Sensor, camera: Camera, rng: np.random.Generator
) -> tuple[Array, Array]:
    """What the sensor makes of the result of `cast`: depth in metres, 0 where unseen, and 8-bit intensity."""
    T = np.eye(4) if camera.T_world_camera is None else camera.T_world_camera
    slack = 0.3 / camera.K[0, 0]
    seen, gray = _light(depth, face, face_normals(mesh, T), mesh.shades, camera.rays, sensor.baseline, slack)
    size = depth.shape
    seen[_fine(size, 3.0, rng) > DROPOUT_SIGMAS] = 0
    gray = cv2.GaussianBlur(gray * (1 + 0.08 * _slow(size, rng)), (0, 0), 0.7) + 0.008 * _fine(size, 0.5, rng)

    columns = sensor.wander_px * _fine(size, 4.0, rng) + np.arange(size[1], dtype=np.float32)
    rows = sensor.wander_px * _fine(size, 4.0, rng) + np.arange(size[0], dtype=np.float32)[:, None]
    total, weight = (
        cv2.GaussianBlur(
            cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), (0, 0), sensor.blur_px
        )
        for image in (depth * seen, seen)
    )
    errors = sensor.noise * _fine(size, 1.5 * sensor.blur_px, rng) + sensor.warp * _slow(size, rng)
    return _report(total, weight, errors, sensor.depth_step), cv2.convertScaleAbs(np.maximum(gray, 0), alpha=255)


def face_normals(mesh: Mesh, T_world_frame: Pose | None = None) -> Array:
    """Unit normals, to either side, in the world or in the given frame."""
    a, b, c = mesh.vertices[mesh.faces.T]
    normals = np.cross(b - a, c - a)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    return normals if T_world_frame is None else normals @ T_world_frame[:3, :3]


def _field(size: tuple[int, ...], correlation_px: float, rng: np.random.Generator) -> Array:
    """Gaussian, smooth and of unit variance."""
    shrink = max(1, int(correlation_px / 2))
    white = rng.standard_normal((max(size[0] // shrink, 4), max(size[1] // shrink, 4)), np.float32)
    smooth = cv2.GaussianBlur(white, (0, 0), correlation_px / shrink)
    # On a small image a slow field is nearly constant, and its spread alone would scale it far too much.
    spread = max(smooth.std(), 0.7 * np.sqrt(np.mean(smooth**2)))
    return cv2.resize(smooth / spread, size[::-1], interpolation=cv2.INTER_CUBIC)


@lru_cache(12)
def _bank(size: tuple[int, ...], correlation_px: float) -> Array:
    return _field(tuple(side + BANK_MARGIN for side in size), correlation_px, np.random.default_rng(size))


def _fine(size: tuple[int, ...], correlation_px: float, rng: np.random.Generator) -> Array:
    row, col = rng.integers(BANK_MARGIN, size=2)
    return _bank(size, correlation_px)[:: rng.choice([-1, 1])][row : row + size[0], col : col + size[1]]


def _slow(size: tuple[int, ...], rng: np.random.Generator) -> Array:
    return _field(size, SLOW_PX, rng)


@kernel
def _light(
    depth: Array, face: Array, normals: Array, shades: Array, rays: Array, baseline: float, slack: float
) -> tuple[Array, Array]:
    """Which pixels return depth, and their brightness.

    The projector stands along the camera's x, so a row is one of its rows too. Going away from it, a point is
    in shadow when an earlier one has already taken its column of the projector's image.
    """
    seen, gray = np.zeros_like(depth), np.zeros_like(depth)
    for row in range(depth.shape[0]):
        taken = np.inf
        for col in range(depth.shape[1] - 1, -1, -1):
            f = face[row, col]
            if f < 0:
                continue
            x, y = rays[row, col, 0], rays[row, col, 1]
            column = x - baseline / depth[row, col]
            lit, taken = column < taken + slack, min(taken, column)
            facing = abs(normals[f, 0] * x + normals[f, 1] * y + normals[f, 2]) / np.sqrt(x * x + y * y + 1)
            seen[row, col] = lit and facing > GRAZING
            gray[row, col] = shades[f] * (0.35 + 0.65 * facing) * (1.0 if lit else SHADOW_LIGHT)
    return seen, gray


@kernel
def _report(total: Array, weight: Array, errors: Array, step: float) -> Array:
    depth = np.zeros_like(total)
    for row in range(depth.shape[0]):
        for col in range(depth.shape[1]):
            if weight[row, col] > 0.6:
                depth[row, col] = step * np.rint((total[row, col] / weight[row, col] + errors[row, col]) / step)
    return depth
