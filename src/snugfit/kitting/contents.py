"""What each slot of a taught kit holds now."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal

import cv2
import numpy as np

from snugfit.geometry.outline import area_and_centre, enclosed
from snugfit.geometry.poses import Array, Pose, apply, invert, rigid, yaw
from snugfit.geometry.raster import disc, grown, joined, quantile, sample, shrunk
from snugfit.kitting import occupancy
from snugfit.kitting.edges import trace_loops
from snugfit.kitting.faults import mm
from snugfit.kitting.locating import Pattern, Sighting, locate
from snugfit.kitting.model import Occupancy
from snugfit.kitting.observation import Observation
from snugfit.kitting.occupancy import Floor
from snugfit.kitting.portrait import OTHER_PRINT, PRINT_CONTRAST, Portrait, edge_misfit, traced
from snugfit.kitting.recipe import Recipe, Seat
from snugfit.kitting.refine import FREE, Fit, Prior
from snugfit.kitting.relief import Relief, risen, things_between
from snugfit.sensing.overhead import OUTSIDE, UNSEEN

State = Literal["seated", "missing", "raised", "wrong part", "turned", "hidden", "damaged", "foreign"]

PROBES = 900
LEAST_SHOWN = 0.005**2  # Of a covered slot, to say anything of it.
SET_DOWN = 0.7  # Of the error of its outline, the share that is left if a part was seen on the table too.
OTHER_SHADE = np.log(2.2)  # Light alone changes a part's brightness by less, from one place to another.
WORST_HEIGHTS, WORST_EDGE = 1.7, 2.0  # Sigmas. True matches lie near 1.
OTHER_SIZE = 0.0015  # A seated part looks within this of its taught size all round, and the blur, which fattens it.
MOST_ABSENT = 0.018**2  # Of a top. A fit shrugs off more than this of a large part, as outliers.
RIPPLES = 1.2  # A stereo camera ripples more on a kit than on the table, and errs by as much over a whole part.
MOST_SHIFT, MOST_TURN = 0.008, np.radians(12)  # Of a seated part, from where and how it was taught.
IN_SLOT = Prior(0.0, 0.002, turn=1.0, rise=FREE, tilt=0.1)
AS_TAUGHT = replace(IN_SLOT, turn=MOST_TURN / 3)  # Or a round part would follow the noise of its edge round.


@dataclass(frozen=True)
class Content:
    state: State
    reason: str
    occupancy: Occupancy
    rise: float = 0.0  # Of the kit here, over its taught self.
    covered: bool = False  # Hidden only by the part that belongs on top of it.

    @property
    def done(self) -> bool:
        return self.state == "seated" or self.covered


@dataclass(frozen=True, eq=False)
class Lesson:
    """What one seat taught, ready to be compared."""

    seat: Seat
    _bounds: dict[tuple[bool, int], Array] = field(default_factory=dict)

    @cached_property
    def portrait(self) -> Portrait:
        seat = self.seat
        outline = seat.outline.copy()
        least = traced(seat.filled, outline[:, :2])[:, 2] * (1 if seat.height is None else SET_DOWN)
        outline[:, 2] = np.maximum(outline[:, 2], least)
        mask = seat.mask & enclosed([seat.filled.to_cells(outline[:, :2])], seat.mask.shape)
        return Portrait.of(seat.filled, mask if mask.any() else seat.mask, outline, bool(seat.filled.look.any()))

    @cached_property
    def rim_gap(self) -> float:
        """How far outside the outline the rim lies, if there is one."""
        wider = 0.0 if self.seat.rim is None else area_and_centre(self.seat.rim)[0] - self.portrait.area
        return wider / (len(self.seat.outline) * self.portrait.spacing)

    @property
    def usual_gap(self) -> float:
        """How far inside the outline a loose part's edge lies."""
        return 0.0 if self.seat.gap is None else self.seat.gap - self.rim_gap

    @property
    def gap_range(self) -> float:
        """How much further inside it may lie, if that was not measured: a camera may not see into the gap around it."""
        return 0.0 if self.seat.gap is not None else 0.0008 + self.seat.filled.blur

    @cached_property
    def cells(self) -> tuple[Array, ...]:
        """Of places all over the part."""
        rows, columns = np.nonzero(self.seat.mask)
        keep = (rows + columns * 2) % (1 + len(rows) // PROBES) == 0
        return rows[keep], columns[keep]

    @cached_property
    def xy(self) -> Array:
        return self.seat.filled.to_table(np.column_stack(self.cells[::-1]))

    @cached_property
    def around(self) -> tuple[Array, Array]:
        """Places on the level kit near the part, and their heights."""
        empty, mask = self.seat.empty, self.seat.mask
        level = cv2.morphologyEx(empty.heights, cv2.MORPH_GRADIENT, disc(2)) < 2 * empty.least_step
        ring = (
            ~grown(mask, 2) & empty.seen & level & (np.abs(self.seat.filled.heights - empty.heights) < empty.least_step)
        )
        return empty.xy(ring)[::5], empty.heights[ring][::5]

    def bounds(self, filled: bool, reach: int) -> Array:
        """(4, N) the least and the most height, and look, that was taught within `reach` cells of each place."""
        if (filled, reach) not in self._bounds:
            relief = self.seat.filled if filled else self.seat.empty
            grids = cv2.blur(relief.heights, (3, 3)), relief.look
            spreads = [spread(grid, disc(reach))[self.cells] for grid in grids for spread in (cv2.erode, cv2.dilate)]
            self._bounds[filled, reach] = np.array(spreads)
        return self._bounds[filled, reach]


@dataclass(frozen=True, eq=False)
class Reading:
    """What is observed at the places of one lesson."""

    lesson: Lesson
    heights: Array  # Over the kit's base.
    seen: Array
    looks: Array | None
    rise: float
    noise: float
    reach: int  # Cells by which a place may be off.

    @classmethod
    def of(cls, lesson: Lesson, observation: Observation, sighting: Sighting, with_look: bool) -> "Reading":
        xy, taught = apply(sighting.T_table_kit, lesson.xy), lesson.seat.empty
        change = (
            observation.surface_at(apply(sighting.T_table_kit, lesson.around[0])) - lesson.around[1] - sighting.rise
        )
        same = change[np.abs(change) < 0.001 + taught.least_step]
        rise = sighting.rise + (quantile(same, 0.5) if len(same) > 10 else 0.0)
        heights, seen = observation.surface_at(xy, smooth=True), ~observation.cells_in(xy, UNSEEN, OUTSIDE)
        looks = observation.looks_at(xy, heights) if with_look else None
        reach = round(0.5 + 0.6 * observation.smear / taught.cell)
        return cls(
            lesson, heights - rise, seen, looks, rise, float(np.hypot(observation.noise, 0.6 * taught.noise)), reach
        )

    @property
    def floor(self) -> Floor:
        """Where the empty slot lay in shadow, its floor may be anywhere below the part's top."""
        lesson, (_, highest, *_) = self.lesson, self.lesson.bounds(False, 2 * self.reach - 1)
        empty, tops = (relief.heights[lesson.cells] for relief in (lesson.seat.empty, lesson.seat.filled))
        known = lesson.seat.empty.seen[lesson.cells]
        slack = np.where(known, highest, np.maximum(highest, tops)) - empty
        area = lesson.seat.mask.sum() * lesson.seat.empty.cell**2 / len(empty)
        return Floor(
            lesson.xy,
            self.heights - empty,
            self.seen,
            slack,
            self.noise,
            area,
            1.5 * self.reach * lesson.seat.empty.cell,
        )

    def unlike(self, filled: bool) -> tuple[float, float]:
        """The shares of the places that are not as they were taught, in height and in look."""
        low, high, darkest, lightest = self.lesson.bounds(filled, self.reach)
        off = np.abs(self.heights - np.clip(self.heights, low, high)) > 0.0007 + 2.5 * self.noise
        if self.looks is None:
            return float(np.mean(off & self.seen)), 0.0
        odd = np.abs(self.looks - np.clip(self.looks, darkest, lightest)) > PRINT_CONTRAST
        return float(np.mean(off & self.seen)), float(np.mean(odd & self.seen))


@dataclass(frozen=True, eq=False)
class Found:
    """One taught kit in view."""

    sighting: Sighting
    contents: list[Content]  # For each slot.


@lru_cache(8)
def lessons_of(recipe: Recipe) -> list[Lesson]:
    return [Lesson(seat) for seat in recipe.slots]


def find_kits(recipe: Recipe, observation: Observation) -> list[Found]:
    """Of the ways round that a kit's own shape allows, each is taken in the one that explains its slots best."""
    with_look, found = recipe.has_intensity and observation.has_intensity, []
    for ways in locate(_pattern(recipe), observation):
        read = [(way, [Reading.of(each, observation, way, with_look) for each in lessons_of(recipe)]) for way in ways]
        sighting, readings = (
            read[0] if len(read) == 1 else min(read, key=lambda entry: entry[0].cost + _unexplained(entry[1]))
        )
        contents: dict[int, Content] = {}
        for index in reversed(range(len(readings))):
            above = {
                recipe.slots[i]: each
                for i, each in contents.items()
                if index in recipe.slots[i].under and (each.occupancy is Occupancy.FILLED or each.state == "hidden")
            }
            if above:
                contents[index] = _under(readings[index], above)
            else:
                contents[index] = _content(
                    readings[index], observation, sighting, [recipe.slots[i] for i in recipe.slots[index].under]
                )
        found.append(Found(sighting, [contents[index] for index in range(len(readings))]))
    return found


@lru_cache(8)
def _pattern(recipe: Recipe) -> Pattern:
    kit = recipe.kit
    low, high = kit.heights, kit.heights.copy()
    # A pocket that was empty throughout the teaching may be filled now.
    deck = quantile(low[recipe.extent], 0.7)
    hollows = grown(shrunk(recipe.extent, 0.006 / kit.cell) & (low < deck - kit.least_step), 3)
    for seat in recipe.slots:
        window = kit.window_of(seat.filled)
        hollows[window] &= ~grown(seat.mask, 0.008 / kit.cell)
        np.maximum(high[window], seat.filled.heights, out=high[window], where=grown(seat.mask, 2))
    high[hollows] = deck + 0.015
    return Pattern(kit, low, high, recipe.extent, recipe.stands)


def _unexplained(readings: list[Reading]) -> float:
    return float(np.mean([min(sum(reading.unlike(filled)) for filled in (False, True)) for reading in readings]))


def _under(reading: Reading, above: dict[Seat, Content]) -> Content:
    """Of a slot that others cover, whatever still shows must be its part."""
    lesson, shown, floor = reading.lesson, reading.seen.copy(), reading.floor
    for seat in above:
        near = (MOST_SHIFT / 4 + floor.smear) / seat.filled.cell
        shown &= ~seat.filled.cells_under(grown(seat.mask, near), lesson.xy)
    low, _, *_ = lesson.bounds(True, reading.reach + round(MOST_SHIFT / 3 / lesson.seat.filled.cell))
    tops, floors = (relief.heights[lesson.cells] for relief in (lesson.seat.filled, lesson.seat.empty))
    shown &= low > (tops + floors) / 2
    if shown.sum() * floor.area > LEAST_SHOWN:
        off = quantile((reading.heights - tops)[shown], 0.5)
        if -off > 0.5 * quantile((tops - floors)[shown], 0.5):
            return Content("missing", "the slot is empty, under the part above it", Occupancy.OBSTRUCTED, reading.rise)
        if abs(off) > 0.001 + 2 * reading.noise:
            state: State = "raised" if off > 0 else "wrong part"
            return Content(state, f"what shows of it is {mm(abs(off))} off its height", Occupancy.FILLED, reading.rise)
    covered = all(each.done for each in above.values())
    return Content("hidden", "the part above it hides it" if covered else "it is covered", Occupancy.UNSEEN, 0, covered)


def _content(reading: Reading, observation: Observation, sighting: Sighting, lower: list[Seat]) -> Content:
    lesson, seat, floor = reading.lesson, reading.lesson.seat, reading.floor
    thickness = (seat.filled.heights - seat.empty.heights)[lesson.cells]
    for other in lower:  # What sits in a slot below is that slot's matter, unless it reaches well up into this one.
        floor.slack[other.filled.cells_under(grown(other.mask, 0.004 / other.filled.cell), lesson.xy)] += (
            0.5 * np.median(thickness)
        )
    clear = floor.slack <= quantile(floor.slack, 0.6)
    found = occupancy.judge(floor, 0.5 * quantile(thickness[clear], 0.5), 0.0)
    if found.occupancy is Occupancy.UNSEEN:
        return Content("hidden", "the camera does not see it", found.occupancy, reading.rise)
    if found.occupancy is Occupancy.FREE:
        return Content("missing", "the slot is empty", found.occupancy, reading.rise)
    if np.mean(floor.rises > 2 * thickness.max() + 0.01) > 0.2:
        return Content("hidden", "something stands well above it", Occupancy.OBSTRUCTED, reading.rise)
    if found.occupancy is Occupancy.OBSTRUCTED:
        return Content("wrong part", "it holds something other than the taught part", found.occupancy, reading.rise)
    heights, looks = (share * floor.area * len(thickness) for share in reading.unlike(True))
    level = quantile((floor.rises - thickness)[reading.seen], 0.5)
    if max(heights, looks) < OTHER_PRINT / 2 and abs(level) < 0.0005 + 0.5 * reading.noise:
        return Content("seated", "it lies as it was taught", found.occupancy, reading.rise)
    now = Relief.of(observation, sighting.T_table_kit, seat.filled, reading.rise)
    return Content(*_compared(now, lesson, reading.looks is not None), found.occupancy, reading.rise)


def held_in(seat: Seat, now: Relief, with_look: bool) -> Portrait | None:
    things = things_between(seat.empty, now, risen(seat.empty, now) & shrunk(seat.mask, 1))
    if not things:
        return None
    mask = np.zeros_like(seat.mask)
    for rank, (window, thing) in enumerate(things):
        mask[window] |= thing & (rank == 0 or np.mean(seat.mask[window][thing]) > 0.5)
    mask = joined(mask)
    return Portrait.of(now, mask, traced(now, trace_loops(now, mask, np.inf)[0]), with_look)


def _compared(now: Relief, lesson: Lesson, with_look: bool) -> tuple[State, str]:
    """A part that is not just where it was taught may still be seated, so it is laid on its taught self."""
    seat, taught = lesson.seat, lesson.portrait
    if (held := held_in(seat, now, with_look)) is None:
        return "wrong part", "it holds something other than the taught part"
    if held.shade is not None and taught.shade is not None and abs(held.shade - taught.shade) > OTHER_SHADE:
        return "wrong part", "it is much lighter or darker than the taught part"
    limit = 0.001 + 0.7 * float(np.hypot(now.noise, seat.filled.noise))
    higher = quantile(held.top[:, 2], 0.8) - quantile(taught.top[:, 2], 0.8)
    fits = held.lay_on(taught, AS_TAUGHT, [np.eye(4)]) + held.lay_on(taught, IN_SLOT)
    same = [fit for fit in fits if not _differs(held, taught, fit)]
    for fit in (fit for fit in same if abs(yaw(fit.T)) < MOST_TURN):
        shift = float(np.linalg.norm((held.top[:, :3] - apply(fit.T, held.top[:, :3]))[:, :2].mean(0)))
        rises, ripple, misses = _rises(now, taught, fit.T)
        limit = max(limit, 0.001 + RIPPLES * ripple)
        if np.mean(misses < -3 * limit) > max(MOST_ABSENT / taught.area, 0.03):
            return "damaged", "a large piece of it is missing"
        if rises.max() + rises.mean() > 2 * limit:
            return "raised", f"it stands {mm(rises.max())} higher than it was taught"
        if rises.mean() < -limit:
            return "wrong part", f"it lies {mm(-rises.mean())} too low: it is thinner, or something under it is missing"
        if shift > MOST_SHIFT:
            return "wrong part", f"it lies {mm(shift)} from its taught place"
        return "seated", "it lies as it was taught"
    if higher > limit:
        return "raised", f"it stands {mm(higher)} higher than it was taught"
    if same and not _is_other_size(held, fits[0]):
        return "turned", f"it is turned by {abs(np.degrees(yaw(same[0].T))):.0f} degrees from the taught way"
    return "wrong part", _differs(held, taught, fits[0] if same else max(fits, key=lambda fit: fit.support)) or ""


def _rises(now: Relief, taught: Portrait, T_taught_now: Pose) -> tuple[Array, float, Array]:
    """Of places on a part over their taught selves, by one plane; one sigma about that; and what each seen one adds."""
    top = taught.top[:, :3]
    xy = apply(invert(T_taught_now), top)[:, :2]
    basis, weights = np.insert(xy - xy.mean(0), 2, 1, axis=1), now.cells_under(now.seen, xy) + 1e-6
    change = sample(cv2.blur(now.heights, (3, 3)), now.to_cells(xy)) - top[:, 2]
    rises = np.full(len(xy), quantile(change, 0.5))
    for _ in range(3):
        ripple = 1.48 * quantile(np.abs(change - rises), 0.5) + 1e-5
        weighted = basis.T * weights / (1 + ((change - rises) / (2 * ripple)) ** 2)
        rises = basis @ np.linalg.solve(weighted @ basis + 1e-9 * np.eye(3), weighted @ change)
    return rises, ripple, (change - rises) * (weights > 0.5)


def _is_other_size(held: Portrait, fit: Fit) -> bool:
    return bool(abs(fit.gap) > np.hypot(OTHER_SIZE, held.relief.blur))


def _differs(held: Portrait, taught: Portrait, fit: Fit) -> str | None:
    if edge_misfit(fit) > WORST_EDGE:
        return "its outline differs from the taught part's"
    if fit.height_misfit > WORST_HEIGHTS:
        return "its top differs in shape from the taught part's"
    if _is_other_size(held, fit):
        return f"it is {'smaller' if fit.gap > 0 else 'larger'} than the taught part"
    # The pose comes from edges in depth, which a camera misplaces by about its blur.
    poses = (rigid(np.eye(3), held.relief.blur * np.array([x, y, 0])) @ fit.T for x in (0, 1, -1) for y in (0, 1, -1))
    return "its print differs from the taught part's" if all(held.print_differs(taught, T) for T in poses) else None
