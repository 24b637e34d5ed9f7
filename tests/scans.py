"""Generated scans that the registration tests share."""

import numpy as np
from scipy.spatial.transform import Rotation

from snugfit import Scan
from snugfit.geometry.poses import apply, frame_about, invert, rigid


def directions(count, rng):
    vectors = rng.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def lump(shape, count=12_000, seed=0):
    """Points on a knobbly closed surface about 0.15 across. `shape` chooses the knobs, `seed` the sampling."""
    rng = np.random.default_rng(shape)
    knobs, sizes = directions(28, rng), rng.uniform(-0.2, 0.45, 28)
    outward = directions(count, np.random.default_rng([shape, seed]))
    return 0.06 * outward * (1 + np.exp(22 * (outward @ knobs.T - 1)) @ sizes)[:, None] * [1.2, 1.0, 0.8]


def view(shape, azimuth_deg, count=12_000, noise=0.0002):
    """The side of a lump that faces a sensor, in the sensor's frame, and T_object_sensor."""
    towards = Rotation.from_euler("yz", [-20, azimuth_deg], degrees=True).apply([1.0, 0, 0])
    T = rigid(frame_about(-towards, np.array([0, 0, 1.0])), 0.7 * towards)
    points = lump(shape, count, seed=azimuth_deg % 360)
    points = points[points @ towards > 0.25 * np.linalg.norm(points, axis=1)]
    points += np.random.default_rng(azimuth_deg % 360).normal(0, noise, points.shape)
    return Scan(apply(invert(T), points), np.zeros(3)), T


def pair(shape=1, apart_deg=40, **options):
    (source, T_source), (target, T_target) = view(shape, 0, **options), view(shape, apart_deg, **options)
    return source, target, invert(T_target) @ T_source


def random_pose(seed, reach=1.0):
    rng = np.random.default_rng(seed)
    return rigid(Rotation.random(random_state=rng).as_matrix(), rng.uniform(-reach, reach, 3))


def off(T, truth, points):
    """The mean distance between where two poses put the points."""
    return np.linalg.norm(apply(T, points) - apply(truth, points), axis=1).mean()
