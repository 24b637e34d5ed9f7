"""Learning a recipe from the frames of one disassembly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from snugfit.errors import InputError
from snugfit.geometry.outline import area_and_centre
from snugfit.geometry.poses import Array, Pose, apply, invert, yaw
from snugfit.geometry.raster import Window, components, filled, grown, hull, joined, pieces, quantile, shrunk
from snugfit.kitting.consensus import row_by_row
from snugfit.kitting.contents import Lesson
from snugfit.kitting.edges import SIGMA, trace_loops
from snugfit.kitting.locating import Pattern, Sighting, locate
from snugfit.kitting.observation import Observation
from snugfit.kitting.occupancy import LEAST_SEEN
from snugfit.kitting.portrait import tilt_of, traced
from snugfit.kitting.recipe import Recipe, Seat
from snugfit.kitting.relief import Relief, parted, risen, things_between
from snugfit.kitting.sources.bodies import LEAST_AREA, MARGIN, find_bodies
from snugfit.kitting.sources.likeness import likeness
from snugfit.kitting.sources.parts import measured, trace_parts
from snugfit.kitting.verify import carried
from snugfit.sensing.overhead import OUTSIDE

MOST_PARTS = 200
MOST_KITS_TRIED = 4
ROOMY = 0.055**2  # A smaller thing that fails to teach was likelier a part than the kit.
SNUG = 0.006  # A pocket's rim lies within this of its part.
RAGGED = 5.0
LENIENCE = 1.5  # Of sigmas. What is set down just as a part leaves the kit is most likely that part.
JOINED = 0.006  # Two bodies within twice this of each other are one part, with a link too thin to show.
AROUND = 0.045  # Of a kit that depth does not show, this much around the parts is remembered.


class _KitLostError(InputError):
    """What was taken for the kit is gone, so it was likelier a hand or a loose part."""


@dataclass(eq=False)
class _Disassembly:
    kit: Relief  # As it stands now. Its arrays change.
    extent: Array
    intruders: Array  # Cells of the first frame that belong to something reaching into the view.
    stands: bool
    sighting: Sighting
    seats: list[Seat]  # In the order of removal.


def learn(observe: Callable[[int], Observation], names: list[str], has_intensity: bool) -> Recipe:
    """Any large thing may be the kit. It is the one from which one part leaves in each frame, or all in a pair."""
    failures = []
    for start in _starts(observe(0)):
        try:
            for index in range(1, len(names)):
                _follow(start, observe(index - 1), observe(index), names[index], at_once=len(names) == 2)
            return _recipe(start, names[-1], has_intensity)
        except InputError as failure:
            roomy = start.stands and start.extent.sum() * start.kit.cell**2 > ROOMY
            failures.append(((len(start.seats), roomy and not isinstance(failure, _KitLostError)), str(failure)))
    raise InputError(max(failures, key=lambda failure: failure[0])[1])


def _starts(observation: Observation) -> Iterator[_Disassembly]:
    """The largest first, but a kit on a riser or in a tote before what carries it."""
    bodies = [body for body in find_bodies(observation) if body.area > 4 * LEAST_AREA and not body.sunken]
    carriers = {body.carrier for body in bodies if body.carrier and body.area > 4 * ROOMY}
    for body in sorted(bodies, key=lambda body: -body.area * (0.01 if body in carriers else 1))[:MOST_KITS_TRIED]:
        patch = observation.around(body.grid.xy(body.mask), 2 * MARGIN * observation.cell)
        extent = body.grid.redrawn(
            body.whole.view(np.uint8), np.eye(3), patch.origin, patch.heights.shape, patch.cell
        ).view(bool)
        border = grown(patch.state == OUTSIDE, 3) & extent
        if border.any() and body.faces:  # Without a hand that touches it.
            deck = max(
                (face.extent & (np.abs(face.rise) < patch.least_step) for face in body.faces), key=np.count_nonzero
            )
            deck = max(pieces(deck, 1), key=np.count_nonzero)
            deck = body.grid.redrawn(
                hull(deck).view(np.uint8), np.eye(3), patch.origin, patch.heights.shape, patch.cell
            )
            extent &= grown(deck.view(bool), patch.smear / patch.cell)
        kit = Relief.of(observation, np.eye(3), patch, body.base)
        yield _Disassembly(kit, extent, border, True, Sighting(np.eye(3), body.base, 0.0), [])
    kit = Relief.of(observation, np.eye(3), observation)
    border = grown(observation.state == OUTSIDE, 3) & (kit.heights > kit.least_step)
    yield _Disassembly(kit, np.ones(border.shape, bool), border, False, Sighting(np.eye(3), 0.0, 0.0), [])


def _follow(state: _Disassembly, before: Observation, observation: Observation, name: str, at_once: bool) -> None:
    """Find what left the kit in this frame, and record its seat."""
    kit, last = state.kit, observation.T_table_from(before) @ state.sighting.T_table_kit
    ways = [replace(state.sighting, T_table_kit=last)]
    if state.stands:
        lowest = np.where(shrunk(state.extent, 0.004 / kit.cell), np.float32(0), kit.heights)
        ways = [
            way
            for ways in locate(Pattern(kit, lowest, kit.heights, state.extent, True), observation, last)
            for way in ways
        ]
    if not ways:
        raise _KitLostError(f"{name} does not show the kit of the frame before it")
    state.sighting = min(ways, key=lambda way: _travel(state, invert(last) @ way.T_table_kit))
    now = Relief.of(observation, state.sighting.T_table_kit, kit, state.sighting.rise).levelled(kit, state.extent)
    gone, arrived = _departures(state, now, at_once), risen(kit, now) & kit.seen
    put_in = (arrived & state.extent & (kit.heights > kit.least_step)).sum() * kit.cell**2 > 2 * LEAST_AREA
    if put_in and not (gone and state.stands):
        raise InputError(f"in {name}, nothing has left the kit and something was put on it: start from the filled kit")
    if not gone or (len(gone) > 1 and not at_once):
        what = f"{len(gone)} things have" if gone else "nothing has"
        raise InputError(f"in {name}, {what} left the kit since the frame before: take out one part for each frame")
    if len(gone) > MOST_PARTS:
        raise InputError(f"in {name}, {len(gone)} things have left the kit, and a recipe holds at most {MOST_PARTS}")
    emptied, seats = np.zeros_like(now.seen), []
    for window, mask in gone:
        if (grown(mask, 0.005 / kit.cell) & arrived[window]).sum() * kit.cell**2 > max(
            LEAST_AREA / 2, (12 * kit.blur) ** 2
        ):
            raise InputError(f"in {name}, a hand or a moved part covers the place that was emptied")
        seats.append(_seat(kit.crop(window), now.crop(window), mask))
        emptied[window] |= mask
    state.seats += (
        _in_reverse_order(seats, state.extent)
        if len(seats) > 1
        else [_with_set_down_part(seats[0], state, before, observation)]
    )
    # Thin outliers of the part are forgotten too, or they would seem to leave with the next one.
    nearby = cv2.dilate(emptied.view(np.uint8), np.ones((2 * int(0.025 / kit.cell) + 1,) * 2, np.uint8)).view(bool)
    emptied |= now.seen & (grown(emptied, SNUG / kit.cell) | (nearby & grown(risen(now, kit), 3)))
    for old, new in ((kit.heights, now.heights), (kit.look, now.look), (kit.seen, now.seen)):
        old[emptied] = new[emptied]


def _travel(state: _Disassembly, motion: Pose) -> float:
    middle = state.kit.to_table(np.array(state.extent.shape[::-1]) / 2)
    return float(np.linalg.norm(apply(motion, middle) - middle) + 0.1 * abs(yaw(motion)))


def _departures(state: _Disassembly, now: Relief, at_once: bool) -> list[tuple[Window, Array]]:
    kit, gone, cells = state.kit, np.zeros_like(state.extent), LEAST_AREA / state.kit.cell**2
    left, inner = risen(now, kit) & state.extent, shrunk(state.extent, (0.004 + 2 * kit.blur) / kit.cell)
    # Ragged edges make two frames differ both ways, so what seems to have arrived tells how much is no departure.
    change = kit.heights - now.heights
    ragged = [-change[window][mask & inner[window]].sum() for window, mask in things_between(kit, now, inner)]
    least = max(RAGGED * sorted([0.0] * 2 + ragged)[-2], cells * kit.least_step)
    for window, mask in things_between(now, kit, left):
        if (mask & state.intruders[window]).any():
            kit.heights[window][mask] = now.heights[window][mask]
        elif np.mean(inner[window][mask]) > 0.5 and (mask & left[window]).sum() > cells / 2:  # Not the kit's own edge.
            beside = (grown(mask, 2 * JOINED / kit.cell) & gone[window]).any()
            slight = mask.sum() < 0.15 * gone.sum() and _is_bulge(kit.crop(window), now.crop(window), mask)
            if gone.any() and not (beside or at_once) and (slight or now.seen[window][mask].mean() < LEAST_SEEN):
                continue  # An edge that has wandered, or a new shadow, whose heights are only guessed.
            large = change[window][mask].sum() > least * (0.5 if beside or not gone.any() else 1)
            if large or _is_plain(kit.crop(window), now.crop(window), mask):
                gone[window] |= parted(now.crop(window), kit.crop(window), mask) if at_once else mask
    found = []
    for window, near in components(grown(gone, JOINED / kit.cell), 1, MARGIN):
        bodies = components(gone[window] & near, 1, MARGIN)
        sizes = [np.count_nonzero(mask) for _, mask in bodies]
        if at_once and sum(size > max(0.25 * max(sizes), cells) for size in sizes) > 1:
            found += [(_within(window, own), mask) for own, mask in bodies if mask.sum() > cells]
        else:
            found.append((window, joined(gone[window] & near)))
    return found


def _is_plain(before: Relief, after: Relief, mask: Array) -> bool:
    """Whether it is too broad and too thick for a ragged edge or a ripple, however much of those there is."""
    middle = shrunk(mask, (0.004 + 2 * before.blur) / before.cell) & before.seen & after.seen
    return bool(middle.any()) and quantile((before.heights - after.heights)[middle], 0.5) > 3 * before.least_step


def _is_bulge(before: Relief, after: Relief, mask: Array) -> bool:
    """Whether it lay along a step that is still there. A part lies in a pocket or on a level, and not on a step."""
    middle = (quantile(before.heights[mask], 0.5) + quantile(after.heights[mask], 0.5)) / 2
    ring = grown(mask, 0.005 / before.cell) & ~grown(mask, 0.002 / before.cell)
    return all(0.05 < np.mean(relief.heights[ring] > middle) < 0.95 for relief in (before, after))


def _within(outer: Window, inner: Window) -> Window:
    rows, columns = (slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, inner, strict=True))
    return rows, columns


def _in_reverse_order(seats: list[Seat], extent: Array) -> list[Seat]:
    centres, border = (
        np.array([area_and_centre(seat.outline)[1:] for seat in seats]),
        cv2.findNonZero(extent.view(np.uint8)),
    )
    radius = min(np.sqrt(area_and_centre(seat.outline)[0] / np.pi) for seat in seats)
    return [seats[index] for index in row_by_row(centres, border, radius, np.zeros(len(seats)))[::-1]]


def _seat(before: Relief, after: Relief, mask: Array) -> Seat:
    return Seat(before, after, mask, traced(before, trace_loops(before, mask, np.inf)[0]), _snug_rim(after, mask), ())


def _snug_rim(empty: Relief, mask: Array) -> Array | None:
    """The rim of the pocket, if it runs close to the part all round."""
    reach = (SNUG + 2 * empty.blur) / empty.cell
    near = grown(mask, reach)
    floor, rim = quantile(empty.heights[mask], 0.5), quantile(empty.heights[near & ~mask], 0.8)
    hollows = pieces(near & (2 * empty.heights < floor + rim), 0.5 * mask.sum())
    if (
        rim - floor < empty.least_step
        or not hollows
        or (hollows[0] & ~shrunk(near, 1)).sum() > 0.1 * (near & ~shrunk(near, 1)).sum()
    ):
        return None
    return traced(empty, trace_loops(empty, hollows[0], np.inf)[0])


def _with_set_down_part(seat: Seat, state: _Disassembly, before: Observation, observation: Observation) -> Seat:
    """The kit hides a part's thickness and blurs its edge. The table shows both."""
    T_before_now, T_kit_table, lesson = (
        before.T_table_from(observation),
        invert(state.sighting.T_table_kit),
        Lesson(replace(seat, outline=seat.outline * [1, 1, LENIENCE])),
    )
    for body in find_bodies(observation):
        spots = body.grid.xy(body.mask)[::5]
        on_kit = state.stands and state.kit.cells_under(state.extent, apply(T_kit_table, spots)).mean() > 0.2
        if (
            body.sunken
            or on_kit
            or np.mean(before.surface_at(apply(T_before_now, spots)) > body.base + before.least_step) > 0.2
        ):
            continue
        for shape in measured(trace_parts(body)):
            fits, fault = likeness(shape, lesson)
            if fits and not fault and tilt_of(fits[0].T) < 1e-3:
                edge = shape.silhouette[shape.loops == 0]
                xy = carried(fits[0].T, edge[:, :2] + fits[0].gap * edge[:, 2:4])
                seat = replace(seat, outline=np.column_stack([xy, edge[:, SIGMA]]), height=shape.height)
                return replace(seat, gap=fits[0].gap + Lesson(seat).rim_gap)
    return seat


def _rounded(relief: Relief) -> Relief:
    """To well below any camera's noise, which makes the file three times smaller."""
    return replace(relief, heights=np.round(relief.heights * 2**15) / 2**15, look=np.round(relief.look * 64) / 64)


def _recipe(state: _Disassembly, last: str, has_intensity: bool) -> Recipe:
    kit, seats = state.kit, state.seats[::-1]
    owner = np.full(kit.seen.shape, -1, np.int32)
    for index, seat in enumerate(seats):
        cells = owner[kit.window_of(seat.filled)]
        counts = np.bincount(cells[shrunk(seat.mask, 1 + 2 * kit.blur / kit.cell)] + 1)[1:]
        seats[index] = replace(seat, under=tuple(np.flatnonzero(counts * kit.cell**2 > LEAST_AREA / 2).tolist()))
        cells[seat.mask] = index
    extent = state.extent & ((kit.heights > kit.least_step) | (owner >= 0))
    extent = filled(max(pieces(extent, 1), key=np.count_nonzero))
    if not state.stands:
        extent = cv2.distanceTransform((~hull(owner >= 0)).view(np.uint8), cv2.DIST_L2, 3) * kit.cell < AROUND
    seats = [replace(seat, filled=_rounded(seat.filled), empty=_rounded(seat.empty)) for seat in seats]
    recipe, looks = Recipe(_rounded(kit), extent, seats, has_intensity), kit.look[extent]
    if recipe.stands != state.stands:
        raise _KitLostError(f"{last} does not show the kit of the frame before it")
    if not recipe.stands and np.mean(np.abs(looks - np.median(looks)) > 0.25) < 0.04:
        raise InputError(f"{last} shows no kit, in depth or in intensity, so it could not be found again")
    return recipe
