"""Finding a known kit in an observation, whichever of its slots are filled."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from snugfit.geometry.poses import Array, Pose, apply, furthest_apart, level_part, lifted, planar
from snugfit.geometry.raster import disc, grown, quantile, shrunk
from snugfit.kitting.edges import MIDDLE, Edges, find_steps, spacing_of
from snugfit.kitting.observation import Observation
from snugfit.kitting.propose.sweep import POINTS, Target, Template, find_places, poses_at
from snugfit.kitting.refine import EdgeIndex, EdgeTerm, Prior, refine
from snugfit.kitting.relief import Relief
from snugfit.sensing.heightmap import Grid
from snugfit.sensing.overhead import OUTSIDE, UNSEEN

COARSE_RADIUS = 26  # The sweep's cells across the kit's radius.
STEERING_POINTS, JUDGING_POINTS = 250, 1500
MOST_PLACES, MOST_TURNS = 12, 8
MOST_ASTRAY = 0.2  # The share of the kit that may differ: hands, foreign parts, glare.
LEAST_BORDER = 0.55  # Of its lasting edges, the share that must show.
MOST_OFFSET = 0.002  # A kit that stands higher or lower over what carries it, beyond noise, is another kit.
SHADE = 0.01  # Metres that one unit of look stands for, where the kit shows in intensity only.


@dataclass(frozen=True, eq=False)
class Pattern:
    """What a kit may look like: at each cell, any height from `low` to `high`."""

    kit: Relief
    low: Array
    high: Array
    extent: Array
    stands: bool  # It shows in depth. Otherwise it is known by its look.

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """Its edge points, and which of them last: no part hides them or takes them away."""
        kit = self.kit
        if not self.stands:
            steps = _look_steps(kit, kit.look, self.extent & ~grown(kit.heights > kit.least_step, 3))
            return steps.at(MIDDLE), kit.cells_under(self.high - self.low < kit.least_step, steps.xy)
        steps = find_steps(kit, grown(self.extent, 0.003 / kit.cell))
        inner = kit.cells_under(shrunk(self.extent & grown(kit.seen, 1), (0.003 + 2 * kit.blur) / kit.cell), steps.xy)
        outward = ~kit.cells_under(self.extent, steps.xy + (0.004 + steps.run[:, None]) * steps.normals)
        return steps.at(MIDDLE), ~inner & (outward | (steps.foot < kit.least_step)) & (steps.foot < 0.5 * steps.top)

    @cached_property
    def template(self) -> Template:
        table, lasting = self.edges
        outer, inner = (
            table[kind][np.argsort(np.arctan2(*(table[kind, :2] - self.centre).T))] for kind in (lasting, ~lasting)
        )
        counts = (POINTS * 2 // 3, POINTS // 3) if len(inner) > POINTS else (POINTS, 0)
        chosen = [
            kind[np.arange(count) * len(kind) // count]
            for kind, count in zip((outer, inner), counts, strict=True)
            if count and len(kind)
        ]
        return Template.of(np.vstack(chosen), self.centre)

    @cached_property
    def centre(self) -> Array:
        return self.kit.xy(self.extent).mean(0)

    @cached_property
    def probes(self) -> Array:
        """(N, 6) x and y, the least and the most that may be seen there, the kit's look, and whether that lasts."""
        kit, near = self.kit, disc((0.0015 + 2 * self.kit.blur) / self.kit.cell)
        low, high = cv2.erode(self.low, near), cv2.dilate(self.high, near)
        known = np.flatnonzero(self.extent & kit.seen)
        cells = np.unravel_index(np.random.default_rng(0).permutation(known)[:JUDGING_POINTS], low.shape)
        lasting = (high - low < 2 * kit.least_step)[cells]
        return np.column_stack(
            [kit.to_table(np.column_stack(cells[::-1])), low[cells], high[cells], kit.look[cells], lasting]
        )

    @cached_property
    def ground(self) -> Array:
        """(N, 2) places around it, on what it stood on."""
        ring = grown(self.extent, 0.011 / self.kit.cell) & ~grown(self.extent, 0.007 / self.kit.cell)
        return self.kit.xy(ring & self.kit.seen & (np.abs(self.kit.heights) < self.kit.least_step))[::7]


@dataclass(frozen=True, eq=False)
class Sighting:
    T_table_kit: Pose  # Planar.
    rise: float  # Of what it stands on, over the table.
    cost: float  # The shares of it that differ from the pattern, in heights, edges and look.


def locate(pattern: Pattern, observation: Observation, guess: Pose | None = None) -> list[list[Sighting]]:
    """For each such kit in view, the poses that explain it about equally well, best first. A good `guess` is enough."""
    steps = find_steps(observation, observation.state != OUTSIDE) if pattern.stands else _painted_steps(observation)
    table, lasting = pattern.edges
    if min(len(steps), lasting.sum()) < 8:
        return []
    outer, inner = (table[kind][:: 1 + kind.sum() // STEERING_POINTS] for kind in (lasting, ~lasting))
    index, spacing = EdgeIndex.of(steps.at(MIDDLE)), spacing_of(pattern.kit)
    border, whole = EdgeTerm(outer.copy(), index, spacing, 3.0), EdgeTerm(np.vstack([outer, inner]), index, spacing)

    def sightings(starts: Array | list[Pose]) -> list[Sighting]:
        fits = refine([fit.T for fit in refine(starts, border, Prior(), steps=5)], whole, Prior(shift=0.001, turn=0.01))
        matched = (np.abs(fit.residuals) < 3 * fit.sigmas for fit in fits)
        found = (
            _sighting(pattern, observation, fit.T, own, len(outer)) for fit, own in zip(fits, matched, strict=True)
        )
        return sorted(filter(None, found), key=lambda each: each.cost)

    if guess is not None and (near := sightings([lifted(guess)])):
        return [near]
    reach = pattern.template.reach
    target, kits = Target.of(steps.at(MIDDLE), max(reach / COARSE_RADIUS, 0.0025), reach), list[list[Sighting]]()
    places = find_places(pattern.template, target, 0.3, 0.7)[:MOST_PLACES]
    found = [each for place in places for each in sightings(poses_at(pattern.template, target, place, MOST_TURNS))]
    if found:  # The sweep is too coarse for a large kit's pockets, and may find its border only the wrong way round.
        best, (x, y) = min(found, key=lambda each: each.cost), pattern.centre
        turns = (planar(x, y, quarter * np.pi / 2) @ planar(-x, -y, 0) for quarter in (1, 2, 3))
        found += sightings([lifted(best.T_table_kit @ turn) for turn in turns])
    for each in sorted(found, key=lambda each: each.cost):
        centre, width = apply(each.T_table_kit, pattern.centre), np.sqrt(pattern.extent.sum()) * pattern.kit.cell
        same = next(
            (kit for kit in kits if np.linalg.norm(apply(kit[0].T_table_kit, pattern.centre) - centre) < 0.5 * width),
            None,
        )
        if same is None:
            kits.append([each])
        elif each.cost < 1.3 * same[0].cost + 0.04 and all(
            furthest_apart(each.T_table_kit, other.T_table_kit, table[::20, :2]) > 0.01 for other in same
        ):
            same.append(each)
    return kits


def _sighting(pattern: Pattern, observation: Observation, T: Pose, matched: Array, lasting: int) -> Sighting | None:
    T_table_kit, probes = level_part(T, np.zeros(3)), pattern.probes
    if matched[:lasting].mean() < LEAST_BORDER:
        return None
    xy = apply(T_table_kit, probes[:, :2])
    heights, steady = observation.surface_at(xy), probes[:, 5] > 0
    hidden, cut = (observation.cells_in(xy, state) for state in (UNSEEN, OUTSIDE))
    known = steady & ~hidden if (steady & ~hidden).sum() > 20 else np.ones(len(xy), bool)
    step = max(observation.least_step, pattern.kit.least_step)
    ground = observation.surface_at(apply(T_table_kit, pattern.ground))
    carried = quantile(ground, 0.5) if len(ground) else 0.0
    rise = quantile((heights - (probes[:, 2] + probes[:, 3]) / 2)[known], 0.5) if known.sum() < len(known) else carried
    if (
        pattern.stands
        and min(abs(rise), abs(rise - carried)) > MOST_OFFSET + step
        and np.mean(np.abs(ground - carried) < step) > 0.7
    ):
        return None
    astray = cut | (~hidden & (np.abs(heights - rise - np.clip(heights - rise, probes[:, 2], probes[:, 3])) > step))
    same, unlike = steady & ~astray, 0.0
    if observation.has_intensity and pattern.kit.look.any() and same.any():
        change = observation.looks_at(xy[same], heights[same]) - probes[same, 4]
        unlike = float(np.mean(np.abs(change - np.median(change)) > 0.45))
    if (astray.mean() if pattern.stands else unlike) > MOST_ASTRAY:
        return None
    return Sighting(
        T_table_kit, rise if pattern.stands else 0.0, float(astray.mean() + 0.5 * unlike + 0.5 * (1 - matched.mean()))
    )


def _painted_steps(observation: Observation) -> Edges:
    if not observation.has_intensity:
        return Edges.joined([])
    bare = observation.seen & ~grown(observation.heights > observation.least_step, 0.003 / observation.cell)
    return _look_steps(observation, np.log(observation.face(0.0) + np.float32(0.1)), bare)


def _look_steps(grid: Grid, look: Array, where: Array) -> Edges:
    steps = find_steps(Grid(SHADE * look, grid.origin, grid.cell, 0.0, 0.0), where, 0.2 * SHADE)
    return replace(steps, sigmas=2 * steps.sigmas)
