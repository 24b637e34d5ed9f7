import numpy as np
import pytest
from scans import directions
from scipy.spatial.distance import cdist

from snugfit.geometry.surface import bounds, make_surface
from snugfit.registration.prepare import scattered


@pytest.mark.parametrize("seed", range(3))
def test_patches_of_a_sphere_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    points = np.repeat(5 * directions(8000, rng), 2, axis=0)
    surface = make_surface(points, bounds(points), 0.5, 2)
    assert np.abs((surface.normals * surface.centroids).sum(1) / 5).min() > 0.98
    cells = ((directions(300, rng) * rng.uniform(4.4, 5.6, (300, 1)) - surface.origin) / 0.5).astype(int)
    distances = cdist(surface.origin + 0.5 * (cells + 0.5), surface.centroids)
    assert np.abs(distances[np.arange(300), surface.nearest[tuple(cells.T)]] - distances.min(1)).max() < 0.06


@pytest.mark.parametrize("count", [1, 2, 30, 64, 1000, 1001])
def test_scattered_indices_are_a_permutation(count):
    assert sorted(scattered(count, count)) == list(range(count))
