from unittest import mock

import numpy as np
import pytest

import snugfit
from snugfit.registration.detail import Detail, detail_of
from snugfit.registration.prepare import prepare
from snugfit.registration.probes import looseness
from snugfit.registration.risk import chance_of_error, signs_of
from snugfit.registration.search import weigh


def aligned(height, other=None):
    """Two noisy samplings of a surface over one square, at their true pose."""
    rng, scans = np.random.default_rng(0), []
    for surface in (height, other or height):
        x, y = rng.uniform(-1, 1, (2, 20_000))
        points = np.column_stack([x, y, surface(x, y) + rng.normal(0, 0.004, len(x))])
        scans.append(snugfit.Scan(points, np.array([0, 0, 9.0])))
    pair = prepare(*scans)
    return pair, weigh(pair, T := pair.to_work(np.eye(4)), T)


def hills(x, y):
    return 0.2 * np.sin(3 * x + y**2) * np.cos(4 * y + x)


def test_noise_is_incoherent_and_another_shape_is_not():
    same, other = (aligned(hills, shape) for shape in (hills, lambda x, y: hills(x, y) + 0.008 * np.sin(4 * x)))
    same, other = (detail_of(pair.source.fine, pair.target.fine, fit.T) for pair, fit in (same, other))
    assert abs(same.coherence) < 0.2 < 0.6 < other.coherence and other.offset > same.offset + 1


def test_scans_that_share_nothing_have_the_detail_of_a_poor_fit():
    pair, fit = aligned(hills)
    assert detail_of(pair.source.fine, pair.target.fine, fit.T + 100 * np.eye(4, k=3)) == Detail()


@pytest.mark.parametrize(
    ("height", "loose"),
    [(hills, [False, False]), (lambda x, y: 0.2 * np.sin(4 * x), [True, False]), (lambda x, y: 0 * x, [True, True])],
)
def test_a_shove_along_a_free_direction_keeps_the_agreement(height, loose):
    assert [share > 0.75 for share in looseness(*aligned(height))] == loose


def test_a_size_that_fits_plainly_better_outweighs_every_other_sign():
    pair, fit = aligned(hills)
    assert chance_of_error(signs_of(pair, fit, []))[0] < 0.1
    with mock.patch("snugfit.registration.risk.size_gain", return_value=0.11):
        assert chance_of_error(signs_of(pair, fit, [])) == (1.0, "size")
