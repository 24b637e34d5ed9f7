import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from snugfit import InputError
from snugfit.evaluation import metrics
from snugfit.evaluation.curves import accuracy_curve, plot_curves
from snugfit.geometry.poses import apply, lifted, planar, rigid

SQUARE = np.array([[1.0, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])


def test_a_quarter_turn_of_a_square_worked_by_hand():
    turned, still = lifted(planar(0, 0, np.pi / 2)), np.eye(4)
    assert metrics.rotation_error(turned, still) == pytest.approx(np.pi / 2)
    assert metrics.translation_error(turned, still) == 0
    assert metrics.translation_error(turned, still, SQUARE[0]) == pytest.approx(2**0.5)
    assert metrics.add(turned, still, SQUARE) == pytest.approx(2**0.5)
    assert metrics.add_s(turned, still, SQUARE) == pytest.approx(0)
    assert metrics.reprojection_error(turned, still, SQUARE, lambda p: 10 * p[:, :2]) == pytest.approx(200**0.5)


@pytest.mark.parametrize("seed", range(5))
def test_errors_agree_with_slow_oracles(seed):
    rng = np.random.default_rng(seed)
    turns, points = Rotation.random(2, rng), rng.normal(size=(50, 3))
    a, b = (rigid(turn.as_matrix(), rng.normal(size=3)) for turn in turns)
    assert metrics.rotation_error(a, b) == pytest.approx((turns[0] * turns[1].inv()).magnitude())
    assert metrics.add_s(a, b, points) == pytest.approx(cdist(apply(b, points), apply(a, points)).min(1).mean())


def test_a_refusal_is_a_miss_at_every_threshold(tmp_path):
    curve = accuracy_curve([0.0, 0.5, np.nan, np.inf], 1.0, 3)
    assert curve.accuracy.tolist() == [0.25, 0.5, 0.5]
    assert curve.area == pytest.approx(0.4375)
    plot_curves({"ADD (m)": {r"_a $\nonsense$": curve}}, tmp_path / "curves.png")
    assert Image.open(tmp_path / "curves.png").width > 300
    with pytest.raises(InputError):
        accuracy_curve([], 1.0)
