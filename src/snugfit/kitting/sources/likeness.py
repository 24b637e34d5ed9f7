"""Whether a loose part is a taught one, and which taught parts are alike."""

from dataclasses import replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from snugfit.geometry.poses import Array, invert, rigid, yaw
from snugfit.geometry.raster import quantile
from snugfit.kitting.contents import OTHER_SHADE, WORST_EDGE, WORST_HEIGHTS, Lesson, lessons_of
from snugfit.kitting.edges import SIGMA, Z, plain_sigma
from snugfit.kitting.faults import Fault, Reason, because
from snugfit.kitting.model import Shape
from snugfit.kitting.portrait import Portrait, edge_misfit, every_turn, level_prior, tilt_of
from snugfit.kitting.recipe import Recipe
from snugfit.kitting.refine import EdgeTerm, Fit, Prior, refine
from snugfit.kitting.relief import Relief
from snugfit.kitting.twins import spectrum_of
from snugfit.kitting.verify import needs_no_turn

TILT_PRIOR = 0.25
TILT_SUPPORT = 7.0  # By which a tilted fit must beat a level one.
LEAST_TILT, MOST_TILT = np.radians(3), np.radians(28)
SAME_WAY = np.radians(8)
SIZE_SIGMA, SHADE_SIGMA = 0.0004, 0.15


def likeness(shape: Shape, lesson: Lesson) -> tuple[list[Fit], Reason | None]:
    """The ways of laying a loose part on a taught one, best first, and why it is another part if it is."""
    taught, seat = lesson.portrait, lesson.seat
    if (
        abs(taught.area - shape.area) > 0.004 * len(taught.edge) * taught.spacing
        or abs(taught.radius - shape.radius) > 0.006 + 0.25 * taught.radius
    ):
        return [], None
    loose, prior = portrait_of(shape), level_prior(lesson.usual_gap, 0.001 + lesson.gap_range)
    fits = loose.lay_on(taught, prior)
    if not loose.is_flat and fits[0].height_misfit > 0.7:
        fits = _allowing_tilt(shape, loose, taught, prior, fits)
    if not taught.is_printed and loose.is_round and loose.is_flat:
        start = rigid(np.eye(3), [*(taught.centre - loose.centre), fits[0].T[2, 3]])
        unturned = loose.lay_on(taught, replace(prior, turn=1e-7), [start])
        fits = unturned if needs_no_turn(shape, fits[0], unturned[0], SIZE_SIGMA) else fits
    fault = _fault(shape, loose, lesson, fits[0])
    if (
        not fault
        and seat.height is not None
        and tilt_of(fits[0].T) < 1e-3
        and not (shape.doubt and shape.doubt.fault is Fault.BASE_HIDDEN)
    ):
        fault = _thickness_fault(shape.height - seat.height, shape)
    return fits, fault


def _allowing_tilt(shape: Shape, loose: Portrait, taught: Portrait, prior: Prior, level: list[Fit]) -> list[Fit]:
    """Tilted fits beside the level ones. Parts mostly lie level, so a tilt has to earn its place."""
    fits, prior = list(level), replace(prior, tilt=TILT_PRIOR)
    for rough in (fit for fit in loose.lay_on(taught, prior) if tilt_of(fit.T) > LEAST_TILT):
        if rough.support < max(fit.support for fit in level) - TILT_SUPPORT:
            continue
        # On the side that is raised, a part's foot sticks out beyond its top, by an amount that its flank decides.
        edge = loose.edge.copy()
        flank = np.maximum(-edge[:, 2:4] @ rough.T[2, :2], 0) * np.minimum(edge[:, Z] - shape.base, shape.height)
        edge[:, :2] -= 0.3 * flank[:, None] * edge[:, 2:4]
        edge[:, SIGMA] = np.hypot(edge[:, SIGMA], 0.4 * flank)
        (fit,) = replace(loose, edge=edge).lay_on(taught, replace(prior, gap_sigma=SIZE_SIGMA), [rough.T])
        same_way = [other for other in level if abs(yaw(invert(other.T) @ fit.T)) < 0.35]
        fit = replace(fit, support=max(fit.support, rough.support) - TILT_SUPPORT * (1 if same_way else 0.6))
        if all(fit.support > other.support for other in same_way):
            fits = [fit, *(other for other in fits if other not in same_way)]
    return sorted(fits, key=lambda fit: -fit.support)


def _fault(shape: Shape, loose: Portrait, lesson: Lesson, fit: Fit) -> Reason | None:
    taught, seat = lesson.portrait, lesson.seat
    if edge_misfit(fit) > WORST_EDGE * (0.8 if taught.is_flat else 1):
        return because(Fault.SHAPE)
    if taught.is_flat and tilt_of(fit.T) < 1e-3 and _unmatched(loose, taught, fit) > 0.0006 + plain_sigma(seat.filled):
        return because(Fault.SHAPE)
    if fit.height_misfit > WORST_HEIGHTS:
        return because(Fault.OTHER_TOP)
    if abs(off := fit.gap - lesson.usual_gap) > 0.0008 + 1.2 * plain_sigma(seat.filled) + lesson.gap_range * (off > 0):
        return because(Fault.TOO_LARGE if off < 0 else Fault.SHAPE)
    if tilt_of(fit.T) > MOST_TILT:
        return because(Fault.OTHER_TOP)
    if loose.print_differs(taught, fit.T):
        return because(Fault.OTHER_PRINT)
    if _shade_change(loose, taught) > OTHER_SHADE:
        return because(Fault.OTHER_SHADE)
    if seat.height is not None or tilt_of(fit.T) > 1e-3 or (shape.doubt and shape.doubt.fault is Fault.BASE_HIDDEN):
        return None
    floor = seat.empty.heights[seat.mask]
    least, most = (quantile(floor, share) - shape.base - fit.T[2, 3] for share in (0.03, 0.95))
    return _thickness_fault(float(np.clip(0, least, most)), shape)


def _unmatched(loose: Portrait, taught: Portrait, fit: Fit) -> float:
    """The area that the gap does not explain, as a width all round. A fit of edges overlooks a limb that one lacks."""
    return abs((taught.area - loose.area) / (len(taught.edge) * taught.spacing) - fit.gap)


def _thickness_fault(excess: float, shape: Shape) -> Reason | None:
    if abs(excess) < 0.0015 + 2.5 * shape.grid.noise:
        return None
    return because(Fault.OTHER_THICKNESS, abs(excess), "thicker" if excess > 0 else "thinner")


def is_upside_down(shape: Shape, lesson: Lesson, fault: Reason | None) -> bool:
    """Whether its mirror image fits where it does not."""
    if fault is None or fault.fault is not Fault.SHAPE:
        return False
    loose, taught = portrait_of(shape), lesson.portrait
    edges = EdgeTerm(loose.edge[::-1] * [-1, 1, -1, 1, 1, 1], taught.index, loose.spacing)
    fit = refine(every_turn(loose.centre * [-1, 1], taught.centre), edges, level_prior(lesson.usual_gap), steps=5)[0]
    return edge_misfit(fit) < 0.6 * WORST_EDGE


def _shade_change(loose: Portrait, taught: Portrait) -> float:
    return 0.0 if loose.shade is None or taught.shade is None else abs(loose.shade - taught.shade)


def score_of(shape: Shape, lesson: Lesson, fit: Fit) -> float:
    size, shade = (
        (fit.gap - lesson.usual_gap) / (SIZE_SIGMA + lesson.gap_range / 2),
        _shade_change(portrait_of(shape), lesson.portrait) / SHADE_SIGMA,
    )
    return fit.support - size**2 - shade**2


_portraits: WeakKeyDictionary[Shape, Portrait] = WeakKeyDictionary()  # A shape holds on to its whole frame.


def portrait_of(shape: Shape) -> Portrait:
    if shape not in _portraits:
        grid, outer = shape.grid, shape.silhouette[shape.loops == 0]
        outline = np.column_stack([outer[:, :2], outer[:, SIGMA]])
        _portraits[shape] = Portrait.of(Relief.of(grid, np.eye(3), grid), shape.mask, outline, grid.has_intensity)
    return _portraits[shape]


@lru_cache(8)
def usual_clearance(recipe: Recipe) -> float | None:
    """That of its flat parts, whose edges show truly."""
    lessons = [lesson for lesson in lessons_of(recipe) if lesson.seat.rim is not None and lesson.portrait.is_flat]
    gaps = [lesson.seat.gap for lesson in lessons if lesson.seat.gap is not None]
    return float(np.median(gaps)) + SIZE_SIGMA if gaps else None


@lru_cache(8)
def spectra_of(recipe: Recipe) -> Array:
    return np.array([spectrum_of(lessons_of(recipe)[group[0]].portrait) for group in twin_seats(recipe)])


@lru_cache(8)
def twin_seats(recipe: Recipe) -> list[list[int]]:
    """The seats that were taught with one kind of part."""
    lessons, groups = lessons_of(recipe), list[list[int]]()
    for index, lesson in enumerate(lessons):
        group = next((group for group in groups if _same_part(lesson.portrait, lessons[group[0]].portrait, 0.2)), None)
        group.append(index) if group else groups.append([index])
    return groups


def _same_part(one: Portrait, other: Portrait, shade: float) -> bool:
    tolerance = 0.0002 + 0.6 * plain_sigma(one.relief)
    if abs(np.sqrt(one.area / np.pi) - np.sqrt(other.area / np.pi)) > tolerance or _shade_change(one, other) > shade:
        return False
    prior = level_prior(0.0)
    fit = one.lay_on(other, prior, [rigid(np.eye(3), [*(other.centre - one.centre), 0])])[0]
    fit = fit if edge_misfit(fit) < 1.2 else one.lay_on(other, prior, most=2)[0]
    level = abs(fit.T[2, 3]) < one.relief.least_step
    return level and edge_misfit(fit) < 1.2 and fit.height_misfit < 1.3 and not one.print_differs(other, fit.T)


def needs_intensity(recipe: Recipe) -> bool:
    """Whether depth alone would pass a part that is turned the wrong way, or swapped with another."""

    def turns(portrait: Portrait) -> bool:
        blind = replace(portrait, plain=np.zeros_like(portrait.plain), shade=None)
        fits = blind.lay_on(blind, level_prior(0.0))
        return any(abs(yaw(fit.T)) > SAME_WAY and max(edge_misfit(fit), fit.height_misfit) < 1.5 for fit in fits)

    firsts = {group[0]: lessons_of(recipe)[group[0]].portrait for group in twin_seats(recipe)}
    return any(slot_needs_intensity(recipe, n, own.is_printed and turns(own)) for n, own in firsts.items())


def slot_needs_intensity(recipe: Recipe, number: int, has_rivals: bool) -> bool:
    """Whether only a print or a shade tells its way round, or tells it from another taught part."""
    portraits = [lesson.portrait for lesson in lessons_of(recipe)]
    own, others = portraits[number], [portraits[group[0]] for group in twin_seats(recipe) if number not in group]
    blind = replace(own, shade=None)
    alike = (
        other for other in others if _shade_change(own, other) > 2 * SHADE_SIGMA or own.is_printed or other.is_printed
    )
    return (has_rivals and own.is_printed) or any(_same_part(blind, other, np.inf) for other in alike)
