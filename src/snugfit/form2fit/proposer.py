"""The networks as a proposer for the kitting engine."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from snugfit.form2fit.images import PLANE, Sight, area_around, look, polygon_mask, spots, turning
from snugfit.form2fit.inference import Networks
from snugfit.form2fit.planner import WARM, candidates, nearest, part_turn
from snugfit.geometry.poses import Array, Pose, apply
from snugfit.geometry.raster import grown, shrunk
from snugfit.kitting.assignment import best_pairs
from snugfit.kitting.model import Match, Occupancy, Shape, Slot
from snugfit.kitting.observation import Observation
from snugfit.kitting.pairing import Settle
from snugfit.kitting.propose.offers import settle_offer
from snugfit.kitting.scene import Scene
from snugfit.sensing.heightmap import Heightmap

SAMPLING = 200  # Candidates on each part, and in each pocket.
TURNS = 2  # Proposed for a pair.
SCORED = 0.25  # A turn is scored by this share of the picks, the nearest, since one alone may be a fluke.


class Offer(NamedTuple):
    distance: float
    poses: list[Pose]  # 3x3, likeliest first.


Offers = dict[tuple[int, int], Offer]  # By part and place.


def propose(networks: Networks, refine: bool, observation: Observation, scene: Scene, slots: list[Slot]) -> Settle:
    """The networks look at the first view. Only the pairs that they offer are settled, and from their poses."""
    view, kits = observation.views[0].heightmap, [kit.extent for kit in scene.kits]
    parts = [shape for group in scene.twins for shape in group if not shape.body.cut]
    free = [slot for slot in slots if slot.occupancy is Occupancy.FREE]
    outlines = [part.outline for part in parts], [slot.outline for slot in free]
    offers = offer(networks, view, look_at_kits(view, kits, networks), *outlines, refine) if parts and free else {}
    # A recipe says which part goes where, so there every offer is heard. Otherwise only the likeliest are.
    offered = {
        (parts[i], free[j]): offers[i, j].poses for i, j in (offers if scene.taught else _likeliest(offers, refine))
    }

    def settle(shape: Shape, like: Match) -> Match:
        return settle_offer(shape, like, offered.get((shape, like.slot), []), refine)

    return settle


def look_at_kits(view: Heightmap, kits: list[Array], networks: Networks) -> Sight:
    """The table with its kits marked, each given as (N, 2) cells in the table's frame."""
    sight = look(view, networks.preset)
    if not kits:
        return sight
    decks = _to_pixels(view, sight, np.vstack(kits)[::3])
    # The blurred edge of a kit is part of it, but not all that touches it.
    return replace(sight, kit=grown(spots(sight, decks), 4) & area_around(sight, decks))


def offer(
    networks: Networks, view: Heightmap, sight: Sight, parts: list[Array], places: list[Array], refine: bool = True
) -> Offers:
    """For every part and every place that the heatmaps allow. Outlines and poses are in the table's frame."""
    suction, place = networks.heat("suction", sight, False), networks.heat("place", sight, True)
    picks = _candidates(view, sight, parts, suction, sight.loose)
    seats = _candidates(view, sight, places, place, sight.kit & (place > WARM * place.max()))
    if not picks or not seats:
        return {}
    of_picks, of_seats = _described(networks, sight, False, picks), _described(networks, sight, True, seats)
    T_table_pixel = (np.linalg.inv(view.T_frame_table) @ sight.T_frame_pixel)[np.ix_(PLANE, PLANE)]
    offers = {}
    for i, j in product(picks, seats):
        distance, poses = _ways(picks[i], of_picks[i][0], seats[j], of_seats[j], refine)
        offers[i, j] = Offer(distance, [T_table_pixel @ pose @ np.linalg.inv(T_table_pixel) for pose in poses])
    return offers


def _likeliest(offers: Offers, second_chances: bool) -> list[tuple[int, int]]:
    """The best pairing of all parts with all places, and perhaps each one's own favourite too. Nearest first."""
    ranked = sorted(offers, key=lambda pair: offers[pair].distance)
    worst = max((each.distance for each in offers.values()), default=0.0)
    chosen = set(best_pairs({pair: each.distance - worst - 1 for pair, each in offers.items()}))
    for side in (0, 1) if second_chances else ():
        chosen.update({pair[side]: pair for pair in reversed(ranked)}.values())
    return [pair for pair in ranked if pair in chosen]


def _to_pixels(view: Heightmap, sight: Sight, xy: Array) -> Array:
    return sight.to_pixels(apply(view.T_frame_table, np.column_stack([xy, np.zeros(len(xy))])))


def _candidates(view: Heightmap, sight: Sight, outlines: list[Array], heat: Array, allowed: Array) -> dict[int, Array]:
    masks = (shrunk(polygon_mask(sight, _to_pixels(view, sight, outline)), 1) for outline in outlines)
    found = (candidates(heat, allowed & mask, SAMPLING) for mask in masks)
    return {index: pixels for index, pixels in enumerate(found) if len(pixels)}


def _described(networks: Networks, sight: Sight, of_kit: bool, groups: dict[int, Array]) -> dict[int, Array]:
    described = networks.describe(sight, of_kit, np.vstack(list(groups.values())))
    ends = np.cumsum([len(pixels) for pixels in groups.values()])
    return dict(zip(groups, np.split(described, ends[:-1], axis=1), strict=True))


def _ways(picks: Array, of_picks: Array, places: Array, of_places: Array, refine: bool) -> tuple[float, list[Pose]]:
    """The least distance between a part and a place, and the motions of pixels at its best turns."""
    distances, partners = nearest(of_picks, of_places)
    best = np.argsort(distances, axis=1, kind="stable")[:, : 1 + int(SCORED * len(picks)) * refine]
    scores = np.take_along_axis(distances, best, 1).mean(1)
    before, after = np.roll(scores, 1), np.roll(scores, -1)
    dips = [step for step in np.argsort(scores, kind="stable") if scores[step] <= min(before[step], after[step])]
    poses = []
    for step in dips[: TURNS if refine else 1]:
        # Between two rotations. Refinement cannot find this for a round part, whose print alone shows its turn.
        between = 0.5 * (before[step] - after[step]) / (max(before[step], after[step]) - scores[step] + 1e-9) * refine
        pick, place = picks[best[step]].mean(0), places[partners[step, best[step]]].mean(0)
        poses.append(turning(part_turn(step + between, len(scores)), pick, place))
    return float(scores.min()), poses
