"""The verdict on kits and cameras that are drawn at random, rounded parts and stereo matching among them."""

from collections import Counter

import pytest

import snugfit
from snugfit.synthetic.shop import try_plan


@pytest.mark.parametrize(("kind", "least"), [("sharp", 0.6), ("soft", 0.5), ("stereo", 0.4)])
def test_confident_steps_seat(kind, least):
    outcomes = Counter(outcome for seed in range(12) for outcome in try_plan(snugfit.plan, kind, [77, seed]))
    assert outcomes["seated"] > least * outcomes.total()
    assert outcomes.total() - outcomes["seated"] - outcomes["left"] <= 1, outcomes
