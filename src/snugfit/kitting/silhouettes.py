"""How far a rounded part goes on beyond the edge that a camera sees of it.

Its far side turns away into shadow, and blur eats its flanks. A network of one small layer reads the heights and
shadows across each point of the edge; benchmarks/fit_silhouettes.py fits it to rendered household objects.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np

from snugfit.geometry.outline import loop_normals
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import sample
from snugfit.sensing.heightmap import Heightmap

WEIGHTS = Path(__file__).with_name("silhouettes.json")
HEIGHT_PROBES = np.array([-10, -7, -5, -3.5, -2.2, -1.2, 0, 1.2, 2.5]) / 1000  # Outwards from the edge.
SHADOW_PROBES = np.array([-2, 0.8, 2, 4, 7]) / 1000
MOST_BEYOND = 0.005


def features(view: Heightmap, relief: Array, edge: Array, ramp: Array) -> Array:
    """For each of the (N, 2) cells of an edge, numbers of about unit size. `ramp` is its slope's length in cells."""
    normals = loop_normals(edge, 4)
    heights, seen = (
        sample(image, (edge + normals * (probes[:, None, None] / view.cell)).reshape(-1, 2)).reshape(len(probes), -1)
        for image, probes in ((relief, HEIGHT_PROBES), (view.seen, SHADOW_PROBES))
    )
    top = np.maximum(heights[2:6].max(0), 0.001)
    away = 4 * (view.to_table(edge) * normals).sum(1) / view.camera_height
    camera = np.array([heights.max() / 0.02, view.noise / 0.0008, view.blur / 0.0015, view.cell / 0.001])
    local = [
        *(heights / top - 0.7),
        *seen,
        top / 0.02,
        away,
        np.maximum(away, 0) * top / 0.02,
        ramp * view.cell / 0.002,
    ]
    return np.clip(np.vstack([*local, np.repeat(camera[:, None], len(edge), 1)]).T, -3, 3)


def beyond(view: Heightmap, relief: Array, edge: Array, ramp: Array) -> tuple[Array, Array]:
    """How far outside each point the true edge is likely to lie, and one sigma of that."""
    first, first_bias, second, second_bias = _weights()
    mean, log_sigma = (np.maximum(features(view, relief, edge, ramp) @ first + first_bias, 0) @ second + second_bias).T
    return np.clip(mean / 1000, -0.001, MOST_BEYOND), np.exp(np.minimum(log_sigma, 1.5)) / 1000


@cache
def _weights() -> list[Array]:
    return [np.array(layer) for layer in json.loads(WEIGHTS.read_text())]
