import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from snugfit.geometry.outline import Outline
from snugfit.geometry.poses import apply, invert, planar, rigid, rotation_angle
from snugfit.synthetic import shapes


def test_a_quarter_turn_worked_by_hand():
    assert np.allclose(apply(planar(1, 2, np.pi / 2), np.array([1.0, 0])), [1, 3])


@pytest.mark.parametrize("seed", range(10))
def test_inverses_and_angles(seed):
    turn = Rotation.random(random_state=seed)
    T = rigid(turn.as_matrix(), np.random.default_rng(seed).normal(size=3))
    assert np.allclose(invert(T), np.linalg.inv(T))
    assert rotation_angle(T) == pytest.approx(turn.magnitude())


@pytest.mark.parametrize("seed", range(10))
def test_signed_distance_agrees_with_a_slow_one(seed):
    rng = np.random.default_rng(seed)
    corners = shapes.pebble(rng, 30.0).corners[:: (-1) ** seed] + rng.normal(0, 100, 2)
    outline, polygon = Outline.through(corners, 1.0), corners.astype(np.float32)
    places = corners + rng.uniform(-4, 4, corners.shape)
    slow = [-cv2.pointPolygonTest(polygon, tuple(place), True) for place in places]
    assert np.abs(outline.distance(places)[0] - slow).max() < 0.25
    assert outline.area == pytest.approx(cv2.contourArea(polygon), rel=0.01)
    assert (outline.distance(outline.points + outline.normals)[0] > 0).all()
