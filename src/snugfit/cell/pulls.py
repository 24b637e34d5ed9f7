"""Where to pull: on the highest smooth face of a kit that has not been tried, unless a puller is handed in."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np

from snugfit.cell.looks import Look
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import components, filled, grown, shrunk
from snugfit.sensing.frame import Frame
from snugfit.sensing.heightmap import Heightmap

LOWEST = 0.006  # Lower faces are the floors of pockets.
STEEPEST = 0.45  # Rise over run; a steeper cell ends a face.
SLOPE_NOISE = 220  # Slope that one metre of the camera's noise adds to that limit.
TRIED = 0.006  # No second try comes this close to a failed one.
GROOVE = 0.0003  # A cell this far below its surroundings, beyond the noise, is in the gap round a part.
HEMMED = 0.65  # A kit's deck is tried only where grooves run this far round: a flush part may have merged with it.
DECK_TRIED = 0.03
USUAL_REACH = 0.035  # What is assumed of a part whose face looks smaller.
UNKNOWN_REACH = 0.06  # And of one whose face is not told from the deck.
OVERHANG = 0.015  # How far a part is assumed to reach beyond its face.


class Puller(Protocol):
    """A suction model, or a person."""

    def choose(self, frame: Frame, allowed: Callable[[Array], Array]) -> Array | None:
        """A (3,) world point to pull at, or None to end the episode. `allowed` tests (N, 3) world points."""
        ...

    def learn(self, frame: Frame, point: Array, held: bool) -> None: ...


@dataclass(frozen=True, eq=False)
class Face:
    """The places on one smooth face where the whole cup fits."""

    xy: Array  # (N, 2) in the table's frame.
    heights: Array
    room: Array  # From each of those places to the face's edge.
    cost: Array  # Of pulling there.
    deck: bool  # It reaches the rim of its kit.

    def holds(self, point: Array) -> bool:
        """Whether a point in the table's frame lies on it."""
        return bool((np.linalg.norm(np.column_stack([self.xy, self.heights]) - point, axis=1) < 0.004).any())


@dataclass(frozen=True, eq=False)
class Survey:
    """One look at the kits, which are all that stood on the table in the `first` look."""

    look: Look
    first: Look
    misses: list[Array]  # World points where the cup has failed in this episode.
    cup_diameter: float

    def allowed(self, points: Array) -> Array:
        """Which of (N, 3) world points are on a kit, inside the workspace, and away from every failed pull."""
        chosen = (self.first.heights_under(points) > self.first.view.least_step) & self._untried(points, TRIED)
        return chosen & ((points >= self.look.box[0]) & (points <= self.look.box[1])).all(1)

    def choose(self, rng: np.random.Generator) -> Array | None:
        misses = self.look.on_table(np.reshape(self.misses, (-1, 3)))
        best, least = None, np.inf
        for face in self.faces:
            tries = sum(map(face.holds, misses))
            points = self.look.world(face.xy, face.heights)
            usable = self.allowed(points)
            if face.deck:
                usable &= np.isfinite(face.cost) & self._untried(points, DECK_TRIED)
            if tries > 1 + face.deck or not usable.any():
                continue
            spot = np.where(usable, face.cost, np.inf).argmin()
            rank = face.deck + 0.5 * tries - face.heights[spot] + rng.uniform(0, 0.001)
            if rank < least:
                best, least = points[spot], rank
        return best

    def reach(self, point: Array) -> float:
        """How far the part under a world point may extend from it."""
        spot = self.look.on_table(point)
        faces = [face for face in self.faces if face.holds(spot)]
        spans = [np.linalg.norm(face.xy - spot[:2], axis=1).max() + face.room.min() for face in faces if not face.deck]
        return max([USUAL_REACH, *spans] if spans else [UNKNOWN_REACH]) + OVERHANG

    @cached_property
    def faces(self) -> list[Face]:
        view, found = self.look.view, []
        for window, thing in components(view.heights > view.least_step, (0.02 / view.cell) ** 2, 4):
            patch = view.crop(window)
            if not self.allowed(self.look.world(patch.xy(thing)[::50], patch.heights[thing][::50])).any():
                continue
            found += _faces(patch, thing, self.cup_diameter / 2)
        return found

    def _untried(self, points: Array, distance: float) -> Array:
        misses = np.reshape(self.misses, (-1, 1, 3))
        return (np.linalg.norm(points - misses, axis=2) > distance).all(0)


def _faces(view: Heightmap, thing: Array, radius: float) -> list[Face]:
    heights = cv2.GaussianBlur(view.heights, (0, 0), max(0.5, 1.7 * view.noise / view.cell))
    slope = np.hypot(*np.gradient(heights, view.cell))
    sunk = cv2.GaussianBlur(heights, (0, 0), 0.002 / view.cell) - heights > GROOVE + 0.4 * view.noise
    edges = ~view.seen | sunk | (slope > STEEPEST + SLOPE_NOISE * view.noise)
    smooth = grown(shrunk(thing & ~edges & (heights > LOWEST), 1), 1)
    room = cv2.distanceTransform(smooth.view(np.uint8), cv2.DIST_L2, 5) * view.cell
    cost = cv2.blur(slope, (7, 7)) - 40 * np.minimum(room, 0.015) - room
    skirt = (0.002 + 3 * view.blur) / view.cell
    inside = shrunk(filled(thing), skirt) & ~grown(
        shrunk(heights < LOWEST, 0.003 / view.cell), skirt + 0.003 / view.cell
    )
    rim, faces = ~shrunk(filled(thing), skirt + (radius + 0.001) / view.cell), []
    for box, mask in components(room > radius, 4):
        deck = bool(rim[box][mask].any())
        rows, columns = np.add(np.argwhere(mask)[:: 7 if deck else 2], (box[0].start, box[1].start)).T
        costs = cost[rows, columns]
        if deck:
            hemmed = _hemmed(rows, columns, inside & ~smooth, ~inside, UNKNOWN_REACH / view.cell)
            costs = np.where(hemmed > HEMMED, -hemmed - 10 * room[rows, columns], np.inf)
        xy = view.to_table(np.column_stack([columns, rows]))
        faces.append(Face(xy, heights[rows, columns], room[rows, columns], costs, deck))
    return faces


def _hemmed(rows: Array, columns: Array, grooves: Array, voids: Array, reach: float) -> Array:
    """For each cell, the share of directions in which a groove comes before the kit's rim or an empty pocket."""
    angles, steps = np.arange(16)[:, None] * np.pi / 8, np.arange(1, reach, 2)
    kinds = np.where(voids, -1, grooves).astype(np.int8)
    y = (rows[:, None, None] + np.rint(np.sin(angles) * steps).astype(np.int32)).clip(0, len(kinds) - 1)
    x = (columns[:, None, None] + np.rint(np.cos(angles) * steps).astype(np.int32)).clip(0, kinds.shape[1] - 1)
    met = kinds[y, x]
    return (np.take_along_axis(met, (met != 0).argmax(2)[..., None], 2)[..., 0] > 0).mean(1)
