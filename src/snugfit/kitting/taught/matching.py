"""Whether a part is the one taught for a slot: lying loose, or sitting in the kit."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import cv2
import numpy as np

from snugfit.errors import InputError
from snugfit.geometry.outline import Outline
from snugfit.geometry.poses import Pose, apply, furthest_apart, invert, planar, yaw
from snugfit.geometry.raster import disc, sample, smooth_where
from snugfit.kitting.fitting import Fit, propose_whole, refine
from snugfit.kitting.scene import Part
from snugfit.kitting.taught.findings import Finding
from snugfit.kitting.taught.likeness import (
    EDGE,
    HEIGHTS,
    Likeness,
    Specimen,
    centred_turns,
    fit,
    sample_loose,
    sample_taught,
)
from snugfit.kitting.taught.recipe import Slot
from snugfit.kitting.verify import LEAST_CLEARANCE, least_clearance, mm, rests_higher, too_tight
from snugfit.registration.prepare import prepare
from snugfit.registration.search import search
from snugfit.sensing.scan import Scan

WORST_HEIGHTS, WORST_EDGE = 1.7, 2.0  # Sigmas. True matches lie near 1.
TILT_EVIDENCE = 12.0  # Chi-squared by which a tilted fit must beat a level one.
LEAST_TILT, MOST_TILT = np.radians(3), np.radians(28)
MOST_TILT_DOUBT = np.radians(2.5)
MOST_EDGE_ERROR = 0.0018
RIVAL_EVIDENCE = 8.0
OTHER_OUTLINE = "its outline differs from the taught part's"
OTHER_PRINT = 0.005**2  # The area in which two looks may differ plainly and still be one print.
OTHER_COLOUR = np.log(2.2)  # Light alone changes a part's brightness by less, from one place to another.
SEATED_GAP = -0.0004, 0.0016  # How much smaller than taught a seated part looks, give or take how much.
SEATED_REACH = 0.0022  # Likewise from its centre, which tells the size of a slender part better.
MOST_SHIFT = 0.008
MOST_TURN = np.radians(12)  # Of a seated part, from the taught way round.


@dataclass(frozen=True, eq=False)
class SlotMatch:
    T_kit_part: Pose
    cost: float
    gap: float  # How far inside the slot's rim, or else its outline, the part's edge lies.
    clearance: float
    tilted: bool
    fault: str | None  # Why it is not the taught part.
    doubt: str | None = None  # Why it may be, but cannot safely be sent.
    rivals: list[Pose] = field(default_factory=list)


def match_slot(part: Part, slot: Slot, exposure: float | None, thorough: bool = False) -> SlotMatch | None:
    """None if their sizes alone rule the pair out. With no `exposure`, intensity is not used.

    If `thorough`, the registration engine also proposes poses for a part that may lie tilted.
    """
    if part.cut or not _similar_size(part.outline, slot.outline):
        return None
    outline = slot.boundary
    if part.flat and not _may_follow(part, outline):
        return SlotMatch(np.eye(4), np.inf, 0.0, 0.0, False, OTHER_OUTLINE)
    loose, taught = _sampled(part, exposure is not None), sample_taught(slot)
    snug = slot.rim is not None and part.flat
    seeds = centred_turns(loose, taught, outline, 4)
    fits = [fit(loose, taught, outline, T, False, _usual_gap(slot)) for T in seeds]
    if not part.flat:
        fits = _allowing_tilt(part, slot, loose, seeds, fits, thorough)
    best, *others = sorted(fits, key=lambda found: found.cost)
    fault = _fault(part, slot, loose, best, exposure)
    if fault:
        return SlotMatch(best.T, best.cost, best.gap, 0.0, best.tilted, fault)
    near = best.cost + RIVAL_EVIDENCE * max(float(np.mean(best.misfits[:2] ** 2)), 1)
    rivals = [
        other for other in others if other.cost < near and furthest_apart(best.T, other.T, loose.edge[:, :3]) > 0.003
    ]
    rivals = [other for other in rivals if not _fault(part, slot, loose, other, exposure)]
    if part.flat:
        chosen = min([best, *rivals], key=lambda found: abs(yaw(found.T)) + 10 * (found.cost > best.cost + 1.5))
        best, rivals = chosen, [other for other in (best, *rivals) if other is not chosen]
    clearance = _clearance(part, slot, best)
    shade = _shade(loose, taught, exposure)
    cost = float(np.sum(best.misfits**2)) + (shade / 0.3) ** 2
    doubt = _doubt(part, slot, loose, best, rivals, clearance if snug else None)
    return SlotMatch(best.T, cost, best.gap, clearance, best.tilted, None, doubt, [other.T for other in rivals])


def fits_upside_down(part: Part, slot: Slot) -> bool:
    """Whether the part's mirror image has the slot's outline."""
    if part.cut or not _similar_size(part.outline, slot.outline):
        return False
    outline = part.outline
    mirrored = Outline.through(outline.points * [-1, 1], outline.cell, outline.doubt, outline.reach)
    target = slot.boundary
    fits = refine(mirrored, target, propose_whole(mirrored, target, 0.0045), part.noise, not part.flat)
    return bool(fits) and fits[0].misfit < WORST_EDGE and -0.001 < fits[0].gap < 0.005


def is_printed(slot: Slot) -> bool:
    face = sample_taught(slot).face
    return bool(np.sum(np.abs(face.look) * face.plain > 0.3) * face.cell**2 > OTHER_PRINT)


def compare_seated(held: Specimen, slot: Slot) -> Finding:
    taught, outline = sample_taught(slot), slot.outline
    if _shade(held, taught, 0.0) > OTHER_COLOUR:
        return Finding("wrong part", "it is much lighter or darker than the taught part")
    limit, overall = 0.001 + 0.7 * float(np.hypot(held.noise, taught.noise)), _top(held) - _top(taught)
    if abs(longer := _reach(held.outline) - _reach(outline)) > SEATED_REACH and overall < limit:
        return Finding("wrong part", f"it is {'larger' if longer > 0 else 'smaller'} than the taught part")
    # The gap around a part hides differently from each place, which moves the edge that shows.
    held = replace(held, edge_noise=float(np.hypot(held.edge_noise, 0.0008)))
    seeds = [np.eye(4), *centred_turns(held, taught, outline, 3)]
    fits = sorted((fit(held, taught, outline, T, True, 0.0) for T in seeds), key=lambda found: found.cost)
    near = [found for found in fits if found.cost < fits[0].cost + 40]
    same = [found for found in near if not _differs(held, taught, found, *SEATED_GAP)]
    for found in (found for found in same if abs(yaw(found.T)) < MOST_TURN):
        points, misfit = held.surface[:, :3], float(np.sum(found.misfits**2))
        offsets = points - apply(found.T, points)
        rise, shift = offsets[:, 2], float(np.linalg.norm(offsets[:, :2].mean(0)))
        if rise.max() + rise.mean() > 2 * limit:
            return Finding("raised", f"it stands {mm(rise.max())} higher than it was taught", misfit)
        if rise.mean() < -limit:
            reason = f"it lies {mm(-rise.mean())} too low: it is thinner, or something under it is missing"
            return Finding("wrong part", reason, misfit)
        if shift > MOST_SHIFT:
            return Finding("wrong part", f"it lies {mm(shift)} from its taught place")
        return Finding("seated", "it lies as it was taught", misfit)
    if overall > limit:
        return Finding("raised", f"it stands {mm(overall)} higher than it was taught")
    if same:
        return Finding("turned", f"it is turned by {abs(np.degrees(yaw(same[0].T))):.0f} degrees from the taught way")
    return Finding("wrong part", _differs(held, taught, fits[0], *SEATED_GAP) or "")


def _reach(outline: Outline) -> float:
    return float(np.sqrt(np.square(outline.points - outline.centre).sum(1).mean()))


def _top(part: Specimen) -> float:
    return float(np.quantile(part.surface[:, 2], 0.8))


@lru_cache(4)
def _sampled(part: Part, with_look: bool) -> Specimen:
    return sample_loose(part, with_look)


def _similar_size(part: Outline, taught: Outline) -> bool:
    gap = (taught.area - part.area) / taught.perimeter
    return abs(gap) < 0.004 and abs(taught.radius - part.radius) < 0.006 + 0.25 * taught.radius


def _may_follow(part: Part, outline: Outline) -> bool:
    """By outlines alone, which is ten times quicker than the whole fit."""
    poses = propose_whole(
        part.outline, outline, 0.0012 + 2 * part.noise + part.outline.doubt.mean() + outline.doubt.mean()
    )
    return len(poses) > 0 and refine(part.outline, outline, poses, part.noise + 0.0002)[0].misfit < WORST_EDGE


def _usual_gap(slot: Slot) -> float:
    """In a snug pocket, a part's edge shows somewhere between the true one and the rim."""
    if slot.gap is not None or slot.rim is None:
        return slot.gap or 0.0
    return 0.0005 + (slot.rim.area - slot.outline.area) / slot.rim.perimeter


def _allowing_tilt(
    part: Part, slot: Slot, loose: Specimen, seeds: list[Pose], level: list[Likeness], thorough: bool
) -> list[Likeness]:
    """Tilted fits instead of the level ones, if they are plainly better."""
    taught, flattest = sample_taught(slot), min(level, key=lambda found: found.cost)
    if flattest.misfits[HEIGHTS] < 0.7:
        return level
    outline, gap = slot.boundary, _usual_gap(slot)
    tilted = [fit(loose, taught, outline, T, True, gap) for T in seeds]
    best = min(tilted, key=lambda found: found.cost)
    if thorough and best.misfits[EDGE] < 3 * WORST_EDGE:
        tilted += [fit(loose, taught, outline, T, True, gap) for T in _registered(part, slot)]
        best = min(tilted, key=lambda found: found.cost)
    return tilted if best.tilt > LEAST_TILT and best.cost < flattest.cost - TILT_EVIDENCE else level


def _registered(part: Part, slot: Slot) -> list[Pose]:
    """The registration engine's poses for the loose part on the seated one, where they keep it right side up."""
    scans = []
    for grid, cells in ((part.view, part.mask & part.view.seen), (slot.filled, slot.mask & slot.filled.seen)):
        points = np.column_stack([grid.xy(cells), grid.heights[cells]])
        scans.append((points, points.mean(0) + np.array([0, 0, 1.0]) if len(points) else None))
    try:
        pair = prepare(*(Scan(points, viewpoint) for points, viewpoint in scans))
    except InputError:  # Too little of it was seen.
        return []
    poses = (pair.to_scans(candidate.T) for candidate in search(pair))
    return [T for T in poses if T[2, 2] > np.cos(MOST_TILT + 0.1)][:3]


def _shade(part: Specimen, taught: Specimen, exposure: float | None) -> float:
    """How far their brightness differs, against the whole image or against the kit, whichever is kinder."""
    if part.brightness is None or taught.brightness is None:
        return 0.0
    change = part.brightness - taught.brightness
    return min(abs(change), abs(change - (exposure or 0.0)))


def _differs(part: Specimen, taught: Specimen, found: Likeness, gap: float, slack: float) -> str | None:
    if found.misfits[EDGE] > WORST_EDGE + min(3 * float(taught.surface[:, 2].std()) / 0.01, 0.7):  # Relief blurs edges.
        return OTHER_OUTLINE
    if found.misfits[HEIGHTS] > WORST_HEIGHTS:
        return "its top differs in shape from the taught part's"
    if abs(found.gap - gap) > slack:
        return f"it is {'smaller' if found.gap > gap else 'larger'} than the taught part"
    if _other_print(part, taught, found.T) > OTHER_PRINT:
        return "its print differs from the taught part's"
    return None


def _other_print(part: Specimen, taught: Specimen, T: Pose) -> float:
    """The area in which the part's look is like nothing near the same place on the taught one."""
    ours, theirs = part.face, taught.face
    rows, columns = np.nonzero(ours.plain[::2, ::2])
    if not len(rows) or not theirs.plain.any():
        return 0.0
    look, heights = ours.look[::2, ::2][rows, columns], ours.heights[::2, ::2][rows, columns]
    points = np.column_stack([np.column_stack([columns, rows]) * 2 * ours.cell + ours.origin, heights])
    cells, near = (apply(T, points)[:, :2] - theirs.origin) / theirs.cell, disc((0.0014 + part.noise) / theirs.cell)
    darkest, lightest = (sample(spread(theirs.look, near), cells) for spread in (cv2.erode, cv2.dilate))
    unlike = (np.abs(look - np.clip(look, darkest, lightest)) > 0.3) & (sample(theirs.plain, cells) > 0.9)
    return float(unlike.sum()) * (2 * ours.cell) ** 2


def _fault(part: Part, slot: Slot, loose: Specimen, found: Likeness, exposure: float | None) -> str | None:
    taught = sample_taught(slot)
    slack = 0.0012 + 1.5 * max(loose.edge_noise, taught.edge_noise)
    if differs := _differs(loose, taught, found, _usual_gap(slot), slack):
        return differs
    if found.tilt > MOST_TILT:
        return f"it lies tilted by {np.degrees(found.tilt):.0f} degrees, too far to pick"
    if _shade(loose, taught, exposure) > OTHER_COLOUR:
        return "it is much lighter or darker than the taught part"
    if not found.tilted:
        tolerance, floor = 0.002 + 2.5 * loose.noise, slot.empty.heights[slot.mask]
        least, most = (-found.T[2, 3] + np.quantile(floor, share) for share in (0.05, 0.95))
        spare = float(np.clip(0, least, most)) if slot.height is None else part.height - slot.height
        if abs(spare) > tolerance:
            return f"it is {mm(abs(spare))} {'thicker' if spare > 0 else 'thinner'} than the taught part"
    return None


def _clearance(part: Part, slot: Slot, found: Likeness) -> float:
    if slot.rim is None:
        return np.inf
    T = planar(found.T[0, 3], found.T[1, 3], yaw(found.T))
    if part.flat:
        return least_clearance(part, slot.rim, Fit(T, found.gap, float(found.misfits[EDGE])))
    return max(found.gap, 0.0)


def _doubt(
    part: Part, slot: Slot, loose: Specimen, best: Likeness, rivals: list[Likeness], clearance: float | None
) -> str | None:
    if clearance is not None and clearance < (needed := LEAST_CLEARANCE * part.noise):
        return too_tight(max(clearance, 0), needed)
    if best.tilted and best.tilt_doubt > MOST_TILT_DOUBT:
        return "it lies tilted, and its shape does not show by how much: lay it flat"
    if (apart := best.misfits[EDGE] * loose.edge_noise) > MOST_EDGE_ERROR:
        return f"its outline follows the taught one only to within {mm(apart)}"
    if not rivals:
        return None
    empty = slot.empty
    floor = smooth_where(empty.heights, empty.seen, 0.5 + 2.2 * empty.noise / empty.cell)
    underside = cv2.dilate(floor, disc(0.0015 / empty.cell))
    chosen = empty.to_cells(apply(best.T, loose.surface[:, :3])[:, :2])
    for rival in rivals:
        # Were the rival the true way round, the part's underside would be the floor there.
        other = empty.to_cells(apply(rival.T, loose.surface[:, :3])[:, :2])
        known = (sample(empty.seen, chosen) > 0.9) & (sample(empty.seen, other) > 0.9)
        rise = (sample(floor, chosen) - sample(underside, other))[known]
        if rests_higher(rise, part, slot.boundary):
            turn = abs(np.degrees(yaw(invert(best.T) @ rival.T)))
            return f"it looks the same turned by {turn:.0f} degrees, but the moulded floor takes only one way"
    return None
