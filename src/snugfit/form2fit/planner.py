"""Section VI's planner: of all picks, places and rotations, the three whose descriptors lie nearest."""

from dataclasses import dataclass

import numpy as np

from snugfit.form2fit.images import Sight, pixels_of, thinned, turning
from snugfit.form2fit.inference import Networks
from snugfit.geometry.poses import Array, Pose

WARM = 0.1  # Candidates are the pixels above this share of a heatmap's greatest value.
PRODUCT = 1 << 18  # Multiplications in one product. For more, OpenBLAS starts threads that go on to slow the networks.
PRODUCTS = 16  # Worked out at once, so that their distances stay in the cache.


@dataclass(frozen=True, eq=False)
class Action:
    pick: Array  # (2,) pixels.
    place: Array
    angle: float  # By which the part turns.
    distance: float  # Between the two descriptors.

    @property
    def T_seat_part(self) -> Pose:
        return turning(self.angle, self.pick, self.place)


def choose_action(networks: Networks, sight: Sight, sampling: int | None = None) -> Action | None:
    """The paper's answer, from at most `sampling` picks and as many places. None if there is no kit or no part."""
    picks = candidates(networks.heat("suction", sight, False), sight.loose, sampling)
    places = candidates(networks.heat("place", sight, True), sight.kit, sampling)
    if not len(picks) or not len(places):
        return None
    return best_action(picks, networks.describe(sight, False, picks)[0], places, networks.describe(sight, True, places))


def candidates(heat: Array, allowed: Array, sampling: int | None = None) -> Array:
    return thinned(pixels_of(allowed & (heat > WARM * heat[allowed].max(initial=0))), sampling)


def best_action(picks: Array, of_picks: Array, places: Array, of_places: Array) -> Action:
    """From (P, d) descriptors of the picks and (turns, Q, d) of the places."""
    distances, partners = nearest(of_picks, of_places)
    step, pick = np.unravel_index(distances.argmin(), distances.shape)
    angle = part_turn(int(step), len(of_places))
    return Action(picks[pick], places[partners[step, pick]], angle, float(distances[step, pick]))


def part_turn(step: float, rotations: int) -> float:
    """The kit was turned to look like the part, so the part turns the other way."""
    return float((np.pi - step * 2 * np.pi / rotations) % (2 * np.pi) - np.pi)


def nearest(of_picks: Array, of_places: Array) -> tuple[Array, Array]:
    """For each turn and each pick: the distance to the nearest place, and which place that is."""
    middle = of_picks.mean(0)  # Squares of smaller numbers lose less to rounding.
    ours, theirs = of_picks - middle, of_places - middle
    # |a - b|^2 = |a|^2 + (-2a, 1).(b, |b|^2), and the first term does not change which b is nearest.
    left = np.column_stack([-2 * ours, np.ones(len(ours), ours.dtype)])
    right = np.concatenate([theirs, np.einsum("tqd,tqd->tq", theirs, theirs)[..., None]], 2)
    rows = max(PRODUCT // right[0].size, 4)
    stack = np.resize(left, (-(-len(left) // rows), rows, left.shape[1]))
    found = np.empty((len(right), *stack.shape[:2]), int)
    for step, places in enumerate(np.ascontiguousarray(right.transpose(0, 2, 1))):
        for start in range(0, len(stack), PRODUCTS):
            found[step, start : start + PRODUCTS] = (stack[start : start + PRODUCTS] @ places).argmin(2)
    partners = found.reshape(len(right), -1)[:, : len(left)]
    return np.linalg.norm(theirs[np.arange(len(theirs))[:, None], partners] - ours, axis=2), partners


def vote(networks: Networks, sight: Sight, pixels: Array) -> Action:
    """The matching network alone, as the paper's release scores it, on pixels known to be the part's.

    Each takes its nearest kit pixel at any turn. The commonest turn wins, and its voters' mean places the part.
    """
    places = pixels_of(sight.kit)
    distances, partners = nearest(networks.describe(sight, False, pixels)[0], networks.describe(sight, True, places))
    step = int(np.bincount(distances.argmin(0)).argmax())
    voters = distances.argmin(0) == step
    angle, distance = part_turn(step, len(distances)), float(distances[step, voters].mean())
    return Action(pixels[voters].mean(0), places[partners[step, voters]].mean(0), angle, distance)
