"""The verdict on kits and cameras that are drawn at random, rounded parts and stereo matching among them."""

from collections import Counter

import pytest

import snugfit
from snugfit.synthetic.shop import try_plan


@pytest.mark.parametrize(("kind", "least", "most_wrong"), [("sharp", 0.7, 0), ("soft", 0.6, 2), ("stereo", 0.5, 2)])
def test_confident_steps_seat(kind, least, most_wrong):
    """The noisy cameras' wrong steps are those that docs/limits.md describes. There must be no more of them."""
    outcomes = Counter(outcome for seed in range(12) for outcome in try_plan(snugfit.plan, kind, [77, seed]))
    assert outcomes["seated"] > least * outcomes.total()
    assert outcomes.total() - outcomes["seated"] - outcomes["left"] <= most_wrong, outcomes
