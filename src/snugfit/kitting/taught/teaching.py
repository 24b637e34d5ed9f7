"""Learning a recipe from the frames of one disassembly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from snugfit.errors import InputError
from snugfit.geometry.outline import Outline
from snugfit.geometry.poses import Array, Pose, apply, invert, yaw
from snugfit.geometry.raster import Window, components, filled, grown, hull, pieces, shrunk, smooth_where
from snugfit.kitting.edges import trace_rim
from snugfit.kitting.scene import LEAST_AREA, LEAST_FULL_KIT, MARGIN, find_deck, find_parts
from snugfit.kitting.taught.locating import SHADE, Pattern, locate, shading
from snugfit.kitting.taught.matching import match_slot
from snugfit.kitting.taught.recipe import Recipe, Slot
from snugfit.kitting.taught.relief import Relief, relief_of, warped
from snugfit.kitting.taught.slots import levelled, risen, thing_between
from snugfit.sensing.heightmap import Heightmap
from snugfit.sensing.overhead import OUTSIDE

MOST_KITS_TRIED = 4
SNUG = 0.006  # A pocket's rim lies within this of its part.
JOINED = 0.004  # Two bodies within twice this of each other are one part, with a link too thin to show.
AROUND = 0.045  # Of a kit that depth does not show, this much around the parts is remembered.


class _KitLostError(InputError):
    """What was taken for the kit is gone, so it was likelier a hand or a loose part."""


@dataclass(eq=False)
class _Disassembly:
    kit: Relief  # As it stands now. Its arrays change.
    extent: Array
    intruders: Array  # Cells of the first frame that belong to something reaching into the view.
    stands: bool
    T_table_kit: Pose
    slots: list[Slot]  # In the order of removal.


def learn(view_of: Callable[[int], Heightmap], names: list[str], has_intensity: bool) -> Recipe:
    """Any large thing may be the kit. It is the one from which exactly one part leaves in each frame."""
    failures = []
    for start in _starts(view_of(0)):
        try:
            for index in range(1, len(names)):
                _follow(start, view_of(index - 1), view_of(index), names[index])
            return _recipe(start, names[-1], has_intensity)
        except InputError as failure:
            roomy = start.stands and start.extent.sum() * start.kit.cell**2 > LEAST_FULL_KIT / 2
            failures.append(((len(start.slots), roomy and not isinstance(failure, _KitLostError)), str(failure)))
    raise InputError(max(failures, key=lambda failure: failure[0])[1])


def _starts(view: Heightmap) -> Iterator[_Disassembly]:
    things = components(view.heights > view.least_step, 4 * LEAST_AREA / view.cell**2, 2 * MARGIN)
    things.sort(key=lambda thing: -np.count_nonzero(filled(thing[1])))
    whole = np.s_[0 : view.heights.shape[0], 0 : view.heights.shape[1]]
    for window, mask in [*things[:MOST_KITS_TRIED], (whole, None)]:
        patch = view.crop(window)
        kit = relief_of(view, np.eye(3), patch.origin, patch.heights.shape, view.cell)
        extent = np.ones(kit.seen.shape, bool) if mask is None else filled(mask)
        border = grown(patch.state == OUTSIDE, 3) & extent & (kit.heights > view.least_step)
        if mask is not None and border.any() and (deck := find_deck(patch, mask)):
            extent &= grown(hull(deck.extent), 2 + 3 * view.blur / view.cell)  # Without a hand that touches it.
        yield _Disassembly(kit, extent, border, mask is not None, np.eye(3), [])


def _follow(state: _Disassembly, before: Heightmap, view: Heightmap, name: str) -> None:
    """Find what left the kit in this frame, and record its slot."""
    kit = state.kit
    last = view.T_table_from(before) @ state.T_table_kit
    poses = [last]
    if state.stands:
        poses = [T for ways in locate(Pattern(kit, kit.heights, kit.heights, state.extent, True), view) for T in ways]
    if not poses:
        raise _KitLostError(f"{name} does not show the kit of the frame before it")
    state.T_table_kit = min(poses, key=lambda T: _travel(state, invert(last) @ T))
    now = relief_of(view, state.T_table_kit, kit.origin, kit.seen.shape, kit.cell)
    now = levelled(now, kit, state.extent)
    gone, arrived = _departures(state, now), risen(kit, now)
    put_in = (arrived & state.extent & (kit.heights > kit.least_step)).sum() * kit.cell**2 > 2 * LEAST_AREA
    if put_in and not (gone and state.stands):
        raise InputError(f"in {name}, nothing has left the kit and something was put on it: start from the filled kit")
    if len(gone) != 1:
        what = f"{len(gone)} things have" if gone else "nothing has"
        raise InputError(f"in {name}, {what} left the kit since the frame before: take out one part for each frame")
    window, mask = gone[0]
    if (grown(mask, 0.005 / kit.cell) & arrived[window]).sum() * kit.cell**2 > LEAST_AREA / 2:
        raise InputError(f"in {name}, a hand or a moved part covers the place that was emptied")
    slot = _slot(kit.crop(window), now.crop(window), mask)
    state.slots.append(_with_set_down_part(slot, state, before, view))
    emptied = np.zeros_like(now.seen)
    emptied[window] = mask
    # Thin outliers of the part are forgotten too, or they would seem to leave with the next one.
    nearby = cv2.dilate(emptied.view(np.uint8), np.ones((2 * int(0.025 / kit.cell) + 1,) * 2, np.uint8)).view(bool)
    emptied |= now.seen & (grown(emptied, SNUG / kit.cell) | (nearby & grown(risen(now, kit), 3)))
    for old, new in ((kit.heights, now.heights), (kit.look, now.look), (kit.seen, now.seen)):
        old[emptied] = new[emptied]


def _travel(state: _Disassembly, motion: Pose) -> float:
    middle = state.kit.to_table(np.array(state.extent.shape[::-1]) / 2)
    return float(np.linalg.norm(apply(motion, middle) - middle) + 0.1 * abs(yaw(motion)))


def _departures(state: _Disassembly, now: Relief) -> list[tuple[Window, Array]]:
    kit, gone = state.kit, np.zeros_like(state.extent)
    left, cells = risen(now, kit) & state.extent, LEAST_AREA / kit.cell**2
    inner = shrunk(state.extent, 0.005 / kit.cell)
    things = components(grown(left, 0.004 / kit.cell), cells, MARGIN + int(0.02 / kit.cell))
    for window, near in sorted(things, key=lambda thing: -np.count_nonzero(thing[1])):
        if (core := left[window] & near).sum() < cells / 2:
            continue
        beside = (grown(core, 2 * JOINED / kit.cell) & gone[window]).any()
        if gone.any() and not beside and not (core & risen(now.crop(window), kit.crop(window), wander=2.0)).any():
            continue
        mask = thing_between(now.crop(window), kit.crop(window), core)
        left[window] &= ~grown(mask, 0.004 / kit.cell)
        if (mask & state.intruders[window]).any():
            kit.heights[window][mask] = now.heights[window][mask]
        elif np.mean(inner[window][mask]) > 0.5:  # Otherwise it is the kit's own edge, measured differently.
            gone[window] |= mask
    found = []
    for window, near in components(grown(gone, JOINED / kit.cell), 1, MARGIN):
        mask, reach = gone[window] & near, 2.0
        while len(pieces(mask, 1)) > 1 and reach < 3 * JOINED / kit.cell:
            mask, reach = mask | shrunk(grown(mask, reach), reach - 1.5), reach + 1
        found.append((window, filled(max(pieces(mask, 1), key=np.count_nonzero))))
    return found


def _slot(before: Relief, after: Relief, mask: Array) -> Slot:
    outline = trace_rim(before, before.heights - after.heights, mask)
    return Slot(before, after, mask, outline, _snug_rim(after, mask, outline), ())


def _snug_rim(empty: Relief, mask: Array, outline: Outline) -> Outline | None:
    """The rim of the pocket, if it runs close to the part all round."""
    reach = (SNUG + 2 * empty.blur) / empty.cell
    ring = grown(mask, reach + 2) & ~grown(mask, reach) & empty.seen
    if not ring.any():
        return None
    level = float(np.median(empty.heights[ring]))
    deck = ring & (np.abs(empty.heights - level) < empty.least_step)
    depths = np.float32(level) - empty.heights
    depths -= smooth_where(depths, deck, 0.02 / empty.cell)
    depth = float(np.quantile(depths[mask], 0.3))
    hollows = pieces(grown(mask, reach) & (depths > min(0.45 * depth, 7 * empty.noise)), 0.5 * mask.sum())
    if depth < empty.least_step or deck.sum() < 0.7 * ring.sum() or not hollows:
        return None
    rim = trace_rim(empty, depths, hollows[0])
    room = outline.distance(rim.points)[0]
    return rim if np.mean((room > -0.002) & (room < SNUG)) > 0.85 else None


def _with_set_down_part(slot: Slot, state: _Disassembly, before: Heightmap, view: Heightmap) -> Slot:
    """The kit hides a part's thickness and blurs its edge. The table shows both."""
    grid = view.origin, view.heights.shape, view.cell
    known = warped(before.heights, before, before.T_table_from(view), *grid) > view.least_step
    if state.stands:
        known |= warped(state.extent.view(np.uint8), state.kit, invert(state.T_table_kit), *grid) > 0
    for window, mask in components(view.heights > view.least_step, LEAST_AREA / view.cell**2, MARGIN):
        for part in find_parts(view.crop(window), mask) if known[window][mask].mean() < 0.2 else []:
            match = match_slot(part, slot, None)
            if match and not match.fault and not match.tilted:
                return replace(slot, height=part.height, gap=match.gap)
    return slot


def _rounded(relief: Relief) -> Relief:
    """To well below any camera's noise, which makes the file three times smaller."""
    return replace(relief, heights=np.round(relief.heights * 2**15) / 2**15, look=np.round(relief.look * 64) / 64)


def _recipe(state: _Disassembly, last: str, has_intensity: bool) -> Recipe:
    kit, slots = state.kit, state.slots[::-1]
    owner = np.full(kit.seen.shape, -1, np.int32)
    for index, slot in enumerate(slots):
        cells = owner[kit.window_of(slot.filled)]
        counts = np.bincount(cells[shrunk(slot.mask, 1 + 2 * kit.blur / kit.cell)] + 1)[1:]
        slots[index] = replace(slot, under=tuple(np.flatnonzero(counts * kit.cell**2 > LEAST_AREA / 2).tolist()))
        cells[slot.mask] = index
    extent = state.extent & ((kit.heights > kit.least_step) | (owner >= 0))
    extent = filled(max(pieces(extent, 1), key=np.count_nonzero))
    if not state.stands:
        extent = cv2.distanceTransform((~hull(owner >= 0)).view(np.uint8), cv2.DIST_L2, 3) * kit.cell < AROUND
    slots = [replace(slot, filled=_rounded(slot.filled), empty=_rounded(slot.empty)) for slot in slots]
    recipe = Recipe(_rounded(kit), extent, slots, has_intensity)
    if not recipe.stands and np.mean(np.abs(shading(kit.look, kit.seen)[extent]) > 0.25 * SHADE) < 0.04:
        message = f"{last} shows no kit, in depth or in intensity, so it could not be found again"
        raise InputError(message)
    return recipe
