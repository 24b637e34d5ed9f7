"""Depth cameras drawn from wide ranges, so that nothing is tuned to one of them."""

import numpy as np
from scipy.spatial.transform import Rotation

from snugfit.errors import InputError
from snugfit.geometry.poses import rigid
from snugfit.sensing.camera import Camera
from snugfit.synthetic.render import Sensor

CAMERA_KINDS = ("sharp", "soft", "stereo", "filtered")
Rng = np.random.Generator


def random_sensor(rng: Rng, kind: str, field: tuple[float, float]) -> Sensor:
    """One that sees `field` metres of the table, with a clearance that such a camera might be asked to fill."""
    if kind not in CAMERA_KINDS:
        raise InputError(f"the kind of camera must be one of {', '.join(CAMERA_KINDS)}, not {kind!r}")
    sharp = kind == "sharp"

    def between(low: float, high: float) -> float:
        return float(low * (high / low) ** rng.random())

    distance = between(0.5, 1.3) if sharp else between(0.4, 0.9)
    pixel = between(1.3e-3, 2.6e-3) if sharp and rng.random() < 0.1 else between(0.5e-3, 1.2e-3)
    blur = rng.uniform(0.1, 0.8) if sharp else 0.5 * int(rng.integers(1, 6))
    if kind == "filtered":
        blur = rng.uniform(0.1, 0.5)
    width, height = (16 * int(side / pixel / 16 + 1) for side in field)
    return Sensor(
        width,
        height,
        focal=distance / pixel,
        distance=distance,
        baseline=distance * (rng.uniform(0, 0.33) if sharp else between(0.03, 0.09)),
        noise=between(3e-5, 3e-4) if sharp else between(3e-4, 1.2e-3),
        blur_px=round(blur, 1),
        wander_px=rng.uniform(0, 0.3) if sharp else rng.uniform(0.2, 1.7),
        warp=between(2e-5, 2e-4) if sharp else between(2e-4, 1e-3),
        depth_step=1e-4 if sharp or rng.random() < 0.3 else 1e-3,
        max_tilt_deg=45.0 if rng.random() < 0.2 else 25.0,
        clearance=pixel * (rng.uniform(1.2, 2.8) if sharp else rng.uniform(2.2, 3.6)),
        grazing=rng.uniform(0.03, 0.3) * (kind != "filtered"),
        dropout_sigmas=rng.uniform(0.8, 2) if rng.random() < 0.15 else rng.uniform(2.5, 4.5),
        wander_reach_px=float(rng.integers(2, 7)),
        least_weight=rng.uniform(0.4, 0.75),
        smear_px=rng.uniform(2, 5) if kind in ("soft", "stereo") and rng.random() < 0.12 else 0.0,
        fattening_px=rng.uniform(1, 3.5) if kind == "filtered" else 0.0,
        shadow_light=min(rng.uniform(0.3, 1.3), 1.0),
        ambient=rng.uniform(0.15, 0.9),
        stereo_window=int(rng.choice([5, 7, 9, 11])) if kind == "stereo" else 0,
    )


def random_camera(rng: Rng, sensor: Sensor) -> Camera:
    """Aimed at the middle of the table from any side, with the table's length across its image."""
    lean, side = np.radians(sensor.max_tilt_deg) * rng.random(), rng.uniform(0, 2 * np.pi)
    tilt = Rotation.from_rotvec(lean * np.array([np.cos(side), np.sin(side), 0]))
    R = (tilt * Rotation.from_euler("xz", [np.pi, rng.choice([0, np.pi]) + rng.normal(0, 0.03)])).as_matrix()
    K = np.array([[sensor.focal, 0, sensor.width / 2], [0, sensor.focal, sensor.height / 2], [0, 0, 1]])
    return Camera(sensor.width, sensor.height, K, None, rigid(R, -sensor.distance * R[:, 2]))
