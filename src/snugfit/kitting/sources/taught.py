"""A kit with a recipe. A loose part is laid on its taught self, and then centred in the walls that the frame shows."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np

from snugfit.geometry.outline import loop_normals
from snugfit.geometry.poses import Array, apply, furthest_apart, invert, lifted, yaw
from snugfit.geometry.raster import grown, hull_corners, pieces, quantile, shrunk
from snugfit.kitting import gauge
from snugfit.kitting.contents import Found, Lesson, find_kits, lessons_of
from snugfit.kitting.edges import find_steps, plain_sigma
from snugfit.kitting.examination import signs_of, unlikeness
from snugfit.kitting.faults import Fault, Reason, because
from snugfit.kitting.model import Form, Match, Occupancy, Shape, Slot
from snugfit.kitting.observation import Observation
from snugfit.kitting.portrait import Portrait, edge_misfit, level_prior, tilt_of, tilt_sigma
from snugfit.kitting.recipe import Recipe
from snugfit.kitting.refine import FREE, NO_SURFACE, Fit, Prior, refine
from snugfit.kitting.risk import MM
from snugfit.kitting.seating import ALL_ROUND, POOR_MISFIT, Seating
from snugfit.kitting.settings import Settings
from snugfit.kitting.sources.bodies import LEAST_AREA, Body
from snugfit.kitting.sources.likeness import (
    LEAST_TILT,
    SAME_WAY,
    TILT_PRIOR,
    is_upside_down,
    likeness,
    portrait_of,
    score_of,
    slot_needs_intensity,
    spectra_of,
    twin_seats,
    usual_clearance,
)
from snugfit.kitting.twins import outlines_apart, spectrum_of
from snugfit.kitting.verify import Room, choose, distinct, planar_covariance
from snugfit.kitting.walls import Walls

LOOSE = 0.004  # The error that is allowed where no pocket follows the part.
FEWEST_TRIED = 5  # Of the taught parts, those whose outlines are most like a loose one.
OUTDONE = 6.0  # A part that is like another taught one by this much more support is that one.


@dataclass(eq=False)
class TaughtKit:
    recipe: Recipe
    found: Found
    observation: Observation
    likenesses: dict[tuple[Shape, Lesson], tuple[list[Fit], Reason | None]] = field(default_factory=dict)

    @cached_property
    def slots(self) -> list[Slot]:
        T, slots = self.found.sighting.T_table_kit, list[Slot]()
        for number, (seat, content) in enumerate(zip(self.recipe.slots, self.found.contents, strict=True)):
            outline = (seat.outline if seat.rim is None else seat.rim)[:, :2]
            rim = quantile(seat.empty.heights_at(outline + 0.003 * loop_normals(outline.copy(), 2)), 0.5) + content.rise
            floor = quantile(seat.empty.heights[seat.mask], 0.1) + content.rise
            free = content.occupancy is Occupancy.FREE
            occupancy = Occupancy.FILLED if content.done else Occupancy.FREE if free else Occupancy.OBSTRUCTED
            reason = None if free else because(Fault.OCCUPIED, content.reason)
            slots.append(
                Slot(self, apply(T, outline), rim, floor, occupancy, reason, number, [slots[i] for i in seat.under])
            )
        return slots

    @property
    def areas(self) -> list[float]:
        return [slot.area for slot in self.slots if slot.occupancy is Occupancy.FREE]

    @cached_property
    def extent(self) -> Array:
        return apply(self.found.sighting.T_table_kit, self.recipe.kit.xy(self.recipe.extent))

    @property
    def corners(self) -> Array:
        return apply(self.found.sighting.T_table_kit, self.recipe.kit.to_table(hull_corners(self.recipe.extent)))

    @cached_property
    def walls(self) -> Walls:
        """Of its free slots."""
        free = [slot for slot in self.slots if slot.occupancy is Occupancy.FREE]
        grid = self.observation.around(np.vstack([slot.outline for slot in free]), 0.02)
        where = np.zeros(grid.heights.shape, bool)
        for slot in free:
            where |= grid.inside(slot.outline)
        steps = gauge.measure(grid.views, find_steps(grid, grown(where, 0.008 / grid.cell)))[0]
        return Walls(grid, steps, np.zeros(len(steps), bool), self.found.sighting.rise)

    def matches(self, shape: Shape) -> list[Match]:
        lessons, found = lessons_of(self.recipe), []
        apart = outlines_apart(spectra_of(self.recipe), spectrum_of(shape))
        near = apart <= max(np.sort(apart)[:FEWEST_TRIED][-1], 1.5 * apart.min())
        groups = compress(twin_seats(self.recipe), near)
        judged = [(group, *self._likeness(shape, lessons[group[0]])) for group in groups]
        if all(fault or not fits for _, fits, fault in judged):
            judged = [
                (group, fits, because(Fault.UPSIDE_DOWN) if is_upside_down(shape, lessons[group[0]], fault) else fault)
                for group, fits, fault in judged
            ]
        best = max(
            (score_of(shape, lessons[group[0]], fits[0]) for group, fits, fault in judged if fits and not fault),
            default=0.0,
        )
        for group, fits, fault in (each for each in judged if each[1]):
            behind = best - score_of(shape, lessons[group[0]], fits[0])
            if not fault and behind > OUTDONE + 0.2 * abs(best):
                fault = because(Fault.SHAPE)
            # Equal slots are then served in their order, and first by the parts that are most like their own.
            level = replace(fits[0], support=100.0 if behind < OUTDONE / 2 else 70.0)
            found += [
                Match(shape, self.slots[i], level, fits[0].T, 0.0, fault)
                for i in group
                if self.slots[i].occupancy is Occupancy.FREE
            ]
        return found

    def settle(self, shape: Shape, like: Match, starts: Array | None = None) -> Match:
        slot, lesson = like.slot, lessons_of(self.recipe)[like.slot.number or 0]
        fits, fault = self._likeness(shape, lesson)
        if fault or not fits:
            return Match(shape, slot, like.fit, like.T_seat_part, 0.0, fault or because(Fault.SHAPE))
        T_table_kit, rise = self.found.sighting.T_table_kit, self.found.contents[slot.number or 0].rise
        loose, taught = portrait_of(shape), lesson.portrait.moved(T_table_kit, rise)
        fits = [
            replace(fit, T=lifted(T_table_kit, rise) @ fit.T)
            for fit in fits
            if not loose.print_differs(lesson.portrait, fit.T)
        ]

        def unlike(best: Match, other: Fit) -> float:
            between = invert(best.fit.T) @ other.T
            if tilt_of(between) > LEAST_TILT and tilt_of(best.fit.T) < 1e-3:
                return np.inf
            if loose.is_printed and taught.is_printed:
                return 0.0 if abs(yaw(between)) < SAME_WAY else np.inf
            return max(other.height_misfit / (1.2 * best.fit.height_misfit + 0.3), unlikeness(self.walls, best, other))

        fits = self._with_walls(shape, slot, distinct(shape, fits))
        match = choose(shape, fits, lambda fit: self._placed(shape, slot, loose, taught, fit), unlike)
        if (
            match.reason is None
            and loose.shade is None
            and slot_needs_intensity(self.recipe, slot.number or 0, bool(match.rivals))
        ):
            return replace(match, reason=because(Fault.NEEDS_INTENSITY))
        return match

    def reconcile(self, matches: list[Match]) -> tuple[list[Slot], list[Match]]:
        return [slot for slot in self.slots if slot.occupancy is not Occupancy.FILLED], matches

    def doubt(self, slots: list[Slot]) -> str | None:
        return None

    def _likeness(self, shape: Shape, lesson: Lesson) -> tuple[list[Fit], Reason | None]:
        if (shape, lesson) not in self.likenesses:
            self.likenesses[shape, lesson] = likeness(shape, lesson)
        return self.likenesses[shape, lesson]

    def _with_walls(self, shape: Shape, slot: Slot, fits: list[Fit]) -> list[Fit]:
        """The empty pocket is a second witness of the way round."""
        if len(fits) < 2:
            return fits
        term, prior = self.walls.term(shape, slot.rim - slot.seat), Prior(0.002, 0.002, shift=0.002, turn=0.05)
        supports = np.array([refine([fit.T], term, prior)[0].support for fit in fits])
        lost = (supports.max() - supports) * (0.3 if any(tilt_of(fit.T) > 1e-3 for fit in fits) else 1)
        fits = [replace(fit, support=fit.support - loss) for fit, loss in zip(fits, lost, strict=True)]
        return sorted(fits, key=lambda fit: -fit.support)

    def _placed(self, shape: Shape, slot: Slot, loose: Portrait, taught: Portrait, fit: Fit) -> Match:
        """Where walls follow the part they have the last word, since it was taught wherever it happened to lie."""
        tilted, upright = tilt_of(fit.T) > 1e-3, shape.form is Form.UPRIGHT
        term, (heights, marks) = self.walls.term(shape, slot.rim - slot.seat), loose.surface_terms(taught)
        prior = Prior(0.002, 0.002, 0.0003, shift=0.002, turn=0.05, rise=FREE, tilt=TILT_PRIOR if tilted else 1e-7)
        if upright and not tilted:
            heights, prior = NO_SURFACE, replace(prior, rise=1e-7, turn=1e-7 if abs(yaw(fit.T)) < 1e-3 else prior.turn)
        (centred,) = refine([fit.T], term, prior, heights, marks)
        seating = Seating(shape, self.walls, term.points, centred)
        walled = seating.touching.mean() > 0.35 and centred.gap < 1.5 * LOOSE
        # Flat parts that share a cavity were never meant to follow its walls, so it is no bad sign if they do not.
        shares = upright and taught.is_flat and not tilted and self.recipe.slots[slot.number or 0].rim is None
        shares &= bool(seating.touching.mean() < ALL_ROUND)
        if (
            walled
            and not (tilted or shares)
            and seating.is_held()
            and seating.misfit < POOR_MISFIT * (1 if upright else 1.3)
        ):
            final, room, sigma = centred, seating.room(taught=True), 0.0
        else:
            final, sigma = (
                fit,
                (edge_misfit(fit) ** 2 if tilted and not taught.is_flat else 0.4) * plain_sigma(self.observation),
            )
            gap = seating.room(taught=True).gaps.mean() if walled else LOOSE
            room = Room(seating.xy - seating.xy.mean(0), seating.normals, np.full(len(seating.xy), gap))
        if not upright and (usual := usual_clearance(self.recipe)):  # More room may be a side that did not show.
            room = replace(room, gaps=np.minimum(room.gaps, usual))
        scale = 0.8 if taught.is_flat or (upright and not tilted) else max(final.height_misfit, 1.0)
        shared = np.hypot(sigma, self.observation.sigma_between(shape.centre, slot.centre))
        free = final if tilted else loose.lay_on(taught, replace(level_prior(fit.gap), tilt=TILT_PRIOR), [final.T])[0]
        signs = signs_of(seating, room, planar_covariance(final, scale, shared))._replace(
            unwalled=final is fit,
            tilted=tilted,
            tilt_sigma=min(tilt_sigma(free) * shape.radius / MM, 3) * tilted,
            hidden_tilt=min(tilt_of(invert(final.T) @ free.T) * shape.radius / MM, 5),
            disagreement=min(furthest_apart(fit.T, centred.T, loose.top[::10, :3]) / MM, 5),
            edge_misfit=edge_misfit(fit),
            height_misfit=fit.height_misfit,
        )
        if shares:
            signs = signs._replace(unwalled=0.0, untouched=0.0, disagreement=0.0, weakness=-3.0, pinch=0.0)
        return Match(shape, slot, fit, final.T, float(room.gaps.min()) if walled else np.inf, None, signs=signs)


def kits_to_fill(observation: Observation, recipe: Recipe, settings: Settings) -> list[TaughtKit]:
    """All in view but those that parts are picked from."""
    kits = [TaughtKit(recipe, found, observation) for found in find_kits(recipe, observation)]
    return [k for k in kits if settings.in_source(observation, k.extent[::97], k.found.sighting.rise).mean() < 0.8]


def off_the_kits(body: Body, kits: list[TaughtKit]) -> list[Body]:
    """The body if it is no part of a kit, and otherwise whatever of it only touches one."""
    grid, mask = body.grid, body.mask
    for kit in kits:
        own = grown(_own_cells(kit.recipe), (0.001 + grid.smear) / kit.recipe.kit.cell).view(np.uint8)
        where = invert(kit.found.sighting.T_table_kit), grid.origin, mask.shape, grid.cell
        mask = mask & (kit.recipe.kit.redrawn(own, *where) == 0)
    if (
        body.sunken
        or mask.sum() == body.mask.sum()
        or any(abs(face.level - kits[0].found.sighting.rise) < grid.least_step for face in body.faces)
    ):
        return [body]
    found = pieces(grown(shrunk(mask, 2), 2), 2 * LEAST_AREA / grid.cell**2)
    return [replace(body, mask=piece, neighbours=body.mask & ~mask) for piece in found]


@lru_cache(8)
def _own_cells(recipe: Recipe) -> Array:
    if recipe.stands:
        return recipe.extent
    own = np.zeros_like(recipe.extent)
    for seat in recipe.slots:
        own[recipe.kit.window_of(seat.filled)] |= seat.mask
    return own
