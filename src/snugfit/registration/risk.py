"""The chance that a well-fitting pose is wrong, and in which way, by a small network over signs of the fit.

benchmarks/train_verdict.py fits it to rendered pairs.
"""

from functools import cache
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from scipy.special import expit

from snugfit.geometry.poses import Array
from snugfit.geometry.threads import both
from snugfit.registration.detail import detail_of
from snugfit.registration.evidence import CLASHES, CURVES, faults_of
from snugfit.registration.prepare import Pair
from snugfit.registration.probes import looseness, mirror_fit, plainness, size_gain
from snugfit.registration.search import Candidate

Doubt = Literal["chance", "symmetry", "size", "mirror"]

WEIGHTS = Path(__file__).with_name("risk.npz")
LEAST_SHARED = 0.1  # A rival that overlaps less says nothing.
SLIGHT = np.array([0.02, 0.02, 0.02, 0.005, 0.03, 0.02, 0.02, 0.02])  # A share of each kind that hardly matters.
NO_RIVAL = -12.0, -1.5, 0.0, 4.0
SIZE_GAIN, PLAIN_GAIN = 36, 0.1  # That sign's place. If another size fits a tenth more, nothing else outweighs it.


def likeness(best: Candidate, rival: Candidate) -> float:
    """Above 0 if the rival's surfaces meet as closely and contradict as little. A box's true pose may overlap less."""
    if rival.overlap < LEAST_SHARED:
        return -np.inf
    return float(5 * (rival.closeness - best.closeness) - faults_of(rival.shares) + faults_of(best.shares))


def signs_of(pair: Pair, best: Candidate, rivals: list[Candidate]) -> Array:
    """How well it fits; how well another pose, size or hand would; and how plain the shape is."""
    mirror, own = both(lambda: mirror_fit(pair, best), lambda: _own_signs(pair, best))
    mirrored = _summary(mirror) - _summary(best)
    alike = {rival: (likeness(best, rival), np.log((rival.overlap + 0.01) / (best.overlap + 0.01))) for rival in rivals}
    nearest = max(alike, key=lambda rival: sum(alike[rival]), default=None)
    return np.hstack(
        [
            own,
            np.clip(best.score - max((rival.score for rival in rivals), default=-np.inf), -2, 8),
            np.clip(max((each for each, _ in alike.values()), default=-np.inf), -4, 1),
            np.clip(max(map(sum, alike.values()), default=-np.inf), -5, 1),
            _summary(nearest) - _summary(best) if nearest else NO_RIVAL,
            mirrored,
            np.clip(own[SIZE_GAIN] + 0.08, 0, 0.12),  # Both of these are rare, and say much.
            np.clip(mirrored[0], 0, 4),
        ]
    )


def chance_of_error(signs: Array) -> tuple[float, Doubt]:
    """And the likeliest cause. A sign beyond the range that the network has met counts as the end of that range."""
    weights = _weights()
    hidden = weights["first"] @ np.append(np.clip(signs, *weights["range"]), 1)
    odds = np.exp(weights["second"] @ np.append(hidden * expit(hidden), 1))
    if signs[SIZE_GAIN] > PLAIN_GAIN:
        return 1.0, "size"
    return float(odds.sum() / (1 + odds.sum())), get_args(Doubt)[odds.argmax()]


def _own_signs(pair: Pair, best: Candidate) -> Array:
    sides = pair.source, pair.target
    return np.hstack(
        [
            _summary(best),
            *np.log(np.sort(best.shares, axis=0) + SLIGHT),
            best.shares[:, [CURVES, CLASHES]].mean(0) / (best.overlap + 0.02),
            np.log(np.maximum(np.linalg.eigvalsh(best.stiffness)[:3], 0) + 0.002),
            looseness(pair, best),
            detail_of(pair.source.fine, pair.target.fine, best.T),
            np.log(sum(np.quantile(side.fine.spread, 0.25) for side in sides) + 0.005),
            np.mean([plainness(side) for side in sides], axis=0),
            np.clip(size_gain(pair, best), -0.5, 0.2),
        ]
    )


def _summary(fit: Candidate) -> Array:
    return np.array([min(max(fit.score, -8), 12), np.log(fit.overlap + 0.02), fit.closeness, faults_of(fit.shares)])


@cache
def _weights() -> dict[str, Array]:
    with np.load(WEIGHTS) as stored:
        return dict(stored)
