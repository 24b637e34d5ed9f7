import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from snugfit.geometry.outline import area_and_centre, contains, loop_normals, respace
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
def test_loops_agree_with_opencv(seed):
    rng = np.random.default_rng(seed)
    corners = shapes.pebble(rng, 30.0).corners + rng.normal(0, 100, 2)
    loop, polygon = respace(corners, 1.0), corners.astype(np.float32)
    places = corners + rng.uniform(-4, 4, corners.shape)
    assert contains(corners, places).tolist() == [cv2.pointPolygonTest(polygon, tuple(xy), False) > 0 for xy in places]
    assert area_and_centre(loop)[0] == pytest.approx(cv2.contourArea(polygon), rel=0.01)
    assert not contains(corners, loop + loop_normals(loop, 1)).any()
