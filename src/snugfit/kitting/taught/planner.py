"""Planning with a recipe: find the kit, see which slots are free, and match the loose parts to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from snugfit.geometry.outline import Outline
from snugfit.geometry.poses import Array, apply, invert, lifted
from snugfit.geometry.raster import components, grown, shrunk
from snugfit.kitting.assignment import best_pairs
from snugfit.kitting.results import Plan
from snugfit.kitting.scene import LEAST_AREA, MARGIN, Part, find_parts
from snugfit.kitting.splitting import separated, ways_to_split
from snugfit.kitting.steps import Move, Place, Settings, empty_plan, make_plan
from snugfit.kitting.taught.findings import Finding
from snugfit.kitting.taught.matching import SlotMatch, fits_upside_down, is_printed, match_slot
from snugfit.kitting.taught.recipe import Recipe, Slot
from snugfit.kitting.taught.relief import warped
from snugfit.kitting.taught.slots import NO_KIT, Sighting, sight_kits
from snugfit.sensing.heightmap import Heightmap

Matches = dict[Slot, SlotMatch]
# A second opinion on the moves, given the parts, the places and each kit's (N, 2) cells in the table's frame.
Review = Callable[[list[Part], list[Place], list[Move], list[Array]], list[Move]]


@dataclass(frozen=True, eq=False)
class _Vacancy:
    """A slot that is not done, in one of the kits in view."""

    kit: Sighting
    index: int
    slot: Slot

    @property
    def finding(self) -> Finding:
        return self.kit.findings[self.index]


def plan_by_recipe(view: Heightmap, recipe: Recipe, settings: Settings, review: Review | None = None) -> Plan:
    kits = sight_kits(recipe, view)
    if not kits:
        return empty_plan(NO_KIT, settings)
    vacancies = [
        _Vacancy(kit, index, slot)
        for kit in kits
        for index, slot in enumerate(recipe.slots)
        if not kit.findings[index].done
    ]
    free = list(dict.fromkeys(vacancy.slot for vacancy in vacancies if vacancy.finding.state == "missing"))
    exposure = kits[0].exposure if recipe.has_intensity and view.source.frame.intensity is not None else None
    parts = dict(entry for blob in _loose(view, recipe, kits) for entry in _explain(blob, free, exposure, settings))
    # Of like parts, the slots that are filled first are served first.
    costs = {
        (part, vacancy): match.cost + 5 * bool(match.doubt) + 0.01 * vacancy.index - 100
        for part, matches in parts.items()
        for vacancy in vacancies
        if vacancy.finding.state == "missing" and (match := matches.get(vacancy.slot)) and not match.fault
    }
    ids = {vacancy: index for index, vacancy in enumerate(vacancies)}
    moves = [_move(part, vacancy, parts[part][vacancy.slot], ids[vacancy]) for part, vacancy in best_pairs(costs)]
    places = [_place(vacancy, ids) for vacancy in vacancies]
    leftovers = {part: _why_left(part, matches, recipe) for part, matches in parts.items()}
    if exposure is None:
        moves = [_unless_printed(move, vacancies[move.place].slot) for move in moves]
    if review:
        extents = [apply(kit.T_table_kit, recipe.kit.xy(recipe.extent)) for kit in kits]
        moves = review(list(parts), places, moves, extents)
    return make_plan(view, leftovers, places, moves, settings, None)


def _loose(view: Heightmap, recipe: Recipe, kits: list[Sighting]) -> list[Part]:
    standing, own = view.heights > view.least_step, recipe.extent
    if not recipe.stands:
        own = np.zeros_like(own)
        for slot in recipe.slots:
            own[recipe.kit.window_of(slot.filled)] |= slot.mask
    own = grown(own, (0.002 + 2 * view.blur) / recipe.kit.cell).view(np.uint8)
    for kit in kits:
        standing &= warped(own, recipe.kit, invert(kit.T_table_kit), view.origin, standing.shape, view.cell) == 0
    things = components(grown(shrunk(standing, 1.5), 1.5), LEAST_AREA / view.cell**2, MARGIN)
    parts = [part for window, mask in things for part in find_parts(view.crop(window), mask)]
    return sorted(parts, key=lambda part: (part.cut, *part.outline.centre))


def _explain(blob: Part, slots: list[Slot], exposure: float | None, settings: Settings) -> list[tuple[Part, Matches]]:
    """The blob with its matches or, if it is several parts that touch, each of them with its own."""

    def matched(part: Part, thorough: bool = False) -> Matches:
        return {slot: match for slot in slots if (match := match_slot(part, slot, exposure, thorough))}

    whole = matched(blob)
    if not blob.flat and all(match.fault for match in whole.values()):
        whole = matched(blob, thorough=True)
    if not blob.cut and all(match.fault for match in whole.values()):
        rims = [slot.rim or _loosened(slot.outline) for slot in slots]
        for piece, others in chain.from_iterable(ways_to_split(blob, rims, settings.max_clearance)):
            own = matched(piece)
            if any(not match.fault for match in own.values()):
                rest = (_explain(separated(blob, other), slots, exposure, settings) for other in others)
                return [(piece, own), *chain.from_iterable(rest)]
    return [(blob, whole)]


def _loosened(outline: Outline) -> Outline:
    return Outline.through(outline.points + 0.0015 * outline.normals, outline.cell, outline.doubt)


def _move(part: Part, vacancy: _Vacancy, match: SlotMatch, place: int) -> Move:
    T_table_kit = lifted(vacancy.kit.T_table_kit, vacancy.finding.rise)
    best, *rivals = (T_table_kit @ T for T in (match.T_kit_part, *match.rivals))
    tilt = np.degrees(np.arccos(min(best[2, 2], 1.0)))
    reason = f"it is the part taught for slot {vacancy.index}" + f", lying tilted by {tilt:.0f} degrees" * match.tilted
    return Move(
        part, place, best, match.clearance, "ambiguous" if match.doubt else "confident", match.doubt or reason, rivals
    )


def _unless_printed(move: Move, slot: Slot) -> Move:
    if move.verdict == "confident" and move.rivals and is_printed(slot):
        return replace(
            move, verdict="ambiguous", reason="its print says which way round it goes: give an intensity image"
        )
    return move


def _place(vacancy: _Vacancy, ids: dict[_Vacancy, int]) -> Place:
    slot, finding = vacancy.slot, vacancy.finding
    below = tuple(ids[other] for other in ids if other.kit is vacancy.kit and other.index in slot.under)
    outline = slot.boundary
    height = float(np.median(slot.empty.heights_at(outline.points + 0.003 * outline.normals)))
    reason = "no loose part is the one taught for it"
    if finding.state != "missing":
        reason = f"slot {vacancy.index} is not free: {finding.reason}"
    return Place(apply(vacancy.kit.T_table_kit, outline.points), height, reason, below)


def _why_left(part: Part, matches: Matches, recipe: Recipe) -> str:
    if part.cut:
        return "it runs out of the view or the workspace"
    if any(not match.fault for match in matches.values()):
        return "the slots that it was taught for take other parts"
    for slot in sorted(matches, key=lambda slot: matches[slot].cost):
        fault = matches[slot].fault or ""
        if not fault.endswith(("than the taught part", "to pick")) and fits_upside_down(part, slot):
            return f"it seems to be the part for slot {recipe.slots.index(slot)} lying upside down: turn it over"
    if not matches:
        return "no free slot was taught with a part of its size"
    nearest = min(matches, key=lambda slot: matches[slot].cost)
    return f"the closest match is slot {recipe.slots.index(nearest)}, but {matches[nearest].fault}"
