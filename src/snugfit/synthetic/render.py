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
from snugfit.geometry.raster import disc, smooth_where
from snugfit.geometry.vectors import cross, dot, plus, row3, unit
from snugfit.sensing.camera import Camera
from snugfit.sensing.frame import Frame
from snugfit.synthetic import stereo
from snugfit.synthetic.mesh import Mesh
from snugfit.synthetic.raycast import cast

SLOW_PX = 80.0  # The reach of the depth image's warp and of uneven lighting.
BANK_MARGIN = 384  # Fine noise is cut at random from a stored field this many pixels larger than the image.
Rng = np.random.Generator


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
    grazing: float = 0.15  # A face at a smaller cosine to the ray returns too little light.
    dropout_sigmas: float = 3.2  # Specks without depth lie where a smooth random field passes this.
    wander_reach_px: float = 4.0
    least_weight: float = 0.6  # A blurred pixel needs this share of its window to return light.
    smear_px: float = 0.0  # A second, wider blur that comes and goes across the image, as after a spatial filter.
    fattening_px: float = 0.0  # How far near surfaces, dark ones most, spread over what lies behind them.
    shadow_light: float = 0.45  # In the intensity image, as a share of full light.
    ambient: float = 0.35  # The share of light that does not depend on how a face is turned.
    stereo_window: int = 0  # If set, depth comes from matching two images over this many pixels, at twice the baseline.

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
    lit, facing = lit_by(mesh, depth, face, camera, T, sensor.baseline)
    size, exact = depth.shape, (depth, face)
    seen = (lit & (facing > sensor.grazing) & (_fine(size, 3.0, rng) <= sensor.dropout_sigmas)).astype(np.float32)
    gray = mesh.shades[face] * (sensor.ambient + (1 - sensor.ambient) * facing) * (face >= 0)
    gray[~lit] *= sensor.shadow_light
    gray = cv2.GaussianBlur(gray * (1 + 0.08 * _slow(size, rng)), (0, 0), 0.7) + 0.008 * _fine(size, 0.5, rng)

    if sensor.fattening_px:
        depth = _fattened(depth, mesh.shades[face], sensor.fattening_px)
    columns, rows = (sensor.wander_px * _fine(size, sensor.wander_reach_px, rng) for _ in range(2))
    columns, rows = columns + np.arange(size[1], dtype=np.float32), rows + np.arange(size[0], dtype=np.float32)[:, None]
    sums = cv2.remap(cv2.merge([depth * seen, seen]), columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    total, weight = cv2.split(cv2.GaussianBlur(sums, (0, 0), sensor.blur_px))
    errors = sensor.noise * _fine(size, max(1.5 * sensor.blur_px, 2.0 * round(sensor.fattening_px)), rng)
    depth = _reported(total / np.maximum(weight, 1e-6) + errors, weight > sensor.least_weight, sensor, rng)
    if sensor.stereo_window:
        depth = _stereo(mesh, exact, sensor, camera, T, rng)
    return depth, cv2.convertScaleAbs(np.maximum(gray, 0), alpha=255)


def _stereo(mesh: Mesh, exact: tuple[Array, Array], sensor: Sensor, camera: Camera, T: Pose, rng: Rng) -> Array:
    """Two infrared images of a projector's dots, matched. Edges fatten, ripple and tear as in a real such camera."""
    dots, spread = stereo.dots(exact[0].shape, rng), 2 * sensor.baseline * sensor.focal
    squint = round(spread / sensor.distance)  # The second image is cut out where it overlaps the first.
    K = camera.K + np.array([[0, 0, squint], [0, 0, 0], [0, 0, 0]])
    lenses = [(camera, sensor.baseline, 0), (Camera(camera.width, camera.height, K), -sensor.baseline, squint)]
    other, images = cast(mesh, lenses[1][0], T @ rigid(np.eye(3), [2 * sensor.baseline, 0, 0])), []
    for (depth, face), (lens, baseline, offset) in zip((exact, other), lenses, strict=True):
        shifts = offset + sensor.focal * baseline / np.maximum(depth, 0.01)
        lit, facing = lit_by(mesh, depth, face, lens, T, baseline)
        images.append(stereo.infrared(dots, shifts, mesh.shades[face], lit * facing, rng))
    expected = spread / exact[0][exact[0] > 0] - squint
    shifts = stereo.match(images[0], images[1], (expected.min(), expected.max()), sensor.stereo_window, rng)
    depth = np.nan_to_num(spread / (shifts + squint))
    return _reported(depth, depth > 0, sensor, rng)


def _fattened(depth: Array, shades: Array, reach: float) -> Array:
    """A wide matching window rounds every corner and favours the near surface, most where there is little light."""
    versions = []
    for share in (0.4, 1.0):
        rounded = cv2.morphologyEx(depth, cv2.MORPH_OPEN, disc(3 * share * reach))
        rounded = cv2.morphologyEx(rounded, cv2.MORPH_CLOSE, disc(1.5 * share * reach))
        near = cv2.erode(rounded, disc(share**2 * reach))
        versions.append(0.65 * near + 0.35 * cv2.GaussianBlur(rounded, (0, 0), 2 * share * reach))
    return np.where(cv2.blur(shades, (9, 9)) < 0.25, versions[1], versions[0])


def _reported(depth: Array, seen: Array, sensor: Sensor, rng: Rng) -> Array:
    if sensor.smear_px:
        share = np.clip(0.3 + 0.5 * _field(depth.shape, 25.0, rng), 0, 1)
        depth = depth + share * (smooth_where(depth, seen, sensor.smear_px, 1e-9) - depth)
    steps = np.rint((depth + sensor.warp * _slow(depth.shape, rng)) / sensor.depth_step)
    return (steps * seen * sensor.depth_step).astype(np.float32)


def lit_by(mesh: Mesh, depth: Array, face: Array, camera: Camera, T: Pose, baseline: float) -> tuple[Array, Array]:
    return _light(depth, face, mesh.vertices @ T[:3, :3], mesh.faces, camera.rays, baseline, 0.3 / camera.K[0, 0])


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
    depth: Array, face: Array, vertices: Array, faces: Array, rays: Array, baseline: float, slack: float
) -> tuple[Array, Array]:
    """Which pixels the projector reaches, and the cosine at which each is seen.

    The projector stands along the camera's x, so a row is one of its rows too. Going away from it, a point is
    in shadow when an earlier one has already taken its column of the projector's image.
    """
    lit, facing = np.zeros(depth.shape, np.bool_), np.zeros_like(depth)
    side, columns = 1 if baseline >= 0 else -1, depth.shape[1]
    for row in range(depth.shape[0]):
        taken = np.inf
        for step in range(columns):
            col = columns - 1 - step if side > 0 else step
            f = face[row, col]
            if f < 0:
                continue
            x, y = rays[row, col, 0], rays[row, col, 1]
            column = side * (x - baseline / depth[row, col])
            lit[row, col], taken = column < taken + slack, min(taken, column)
            corner = row3(vertices, faces[f, 0])
            sides = plus(row3(vertices, faces[f, 1]), corner, -1.0), plus(row3(vertices, faces[f, 2]), corner, -1.0)
            facing[row, col] = abs(dot(unit(cross(sides[0], sides[1])), (x, y, 1.0))) / np.sqrt(x * x + y * y + 1)
    return lit, facing
