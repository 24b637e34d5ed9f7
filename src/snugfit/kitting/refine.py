"""The one solver: robust Gauss-Newton on a pose, over terms for edges, heights and print.

It lays a part in its pocket, a part on its taught self, a kit on its recipe and one view on another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from snugfit.geometry.jit import inline, kernel
from snugfit.geometry.least_squares import add_row, solve_in_place
from snugfit.geometry.poses import Array, Pose
from snugfit.geometry.raster import bilinear
from snugfit.geometry.vectors import Vector, moved, plus, row3, turn_by
from snugfit.kitting.edges import NX, NY, SIGMA, X, Y, Z

# The unknowns. Turns are about the middle of the moving points. The gap is wider by STRETCH along x than along y,
# and by SHEAR along one diagonal than along the other.
SHIFT_X, SHIFT_Y, TURN, GAP, STRETCH, SHEAR, RISE, ROLL, PITCH = range(9)
UNKNOWNS = 9
FIXED, FREE = 1e-7, 10.0  # Sigmas of a prior.
REACH = 0.005  # An edge point looks this far for its partner.
FACING = 0.55  # The least cosine between partners' normals.
ASKEW = 0.003  # Partners that face apart are not quite across from each other, by this times one less the cosine.
FREEDOM = 4.0  # Errors follow Student's t, with this many degrees of freedom.
STRAYS = 0.12  # The share of edge points that have no partner even at the true pose, as at a notch.
STRETCH_LENGTH = 0.009  # Errors are independent beyond this length along an edge,
PATCH_AREA = 0.007**2  # and beyond this area on a surface.
FIRST_SIGMA = 0.002  # Added to every sigma at the start and halved at each step, to draw in a rough pose.
MOST_STEPS = 14
SETTLED = 2e-5


class EdgeTerm(NamedTuple):
    """Each point should lie the gap inside the nearest target point that faces the same way."""

    points: Array  # As from `Edges.at`.
    target: "EdgeIndex"
    spacing: float
    scale: float = 1.0  # Of all sigmas.


class EdgeIndex(NamedTuple):
    table: Array  # As from `Edges.at`, sorted into square buckets.
    order: Array  # For each row, the edge point that it came from.
    starts: Array  # (rows, columns + 1) the first row of the table in each bucket.
    origin: Array

    @classmethod
    def of(cls, table: Array) -> "EdgeIndex":
        origin = table[:, :2].min(0, initial=np.inf) - REACH if len(table) else np.zeros(2)
        x, y = ((table[:, :2] - origin) / REACH).astype(int).T
        rows, columns = y.max(initial=0) + 2, x.max(initial=0) + 3
        order = np.argsort(keys := y * columns + x, kind="stable")
        return cls(
            table[order], order, np.searchsorted(keys[order], np.arange(rows * columns)).reshape(rows, -1), origin
        )


class SurfaceTerm(NamedTuple):
    """Each point should lie on a target's grid of values: its heights, or its print."""

    points: Array  # (N, 4) x, y, z and value.
    values: Array  # float32. Of heights, a point's value is its own z.
    trust: Array  # float32: 1 where the values are the target's own.
    origin: Array
    cell: float
    sigma: float
    area: float  # That the points stand for.


_EMPTY = np.zeros((2, 2), np.float32)
NO_SURFACE = SurfaceTerm(np.zeros((0, 4)), _EMPTY, _EMPTY, np.zeros(2), 1.0, 1.0, 0.0)


@dataclass(frozen=True)
class Prior:
    """One sigma of how far each unknown may be from where it starts."""

    gap: float = 0.0
    gap_sigma: float = 0.003
    stretch: float = FIXED
    shift: float = FREE
    turn: float = FREE
    rise: float = FIXED
    tilt: float = FIXED

    @property
    def weights(self) -> Array:
        sigmas = (
            self.shift,
            self.shift,
            self.turn,
            self.gap_sigma,
            self.stretch,
            self.stretch,
            self.rise,
            self.tilt,
            self.tilt,
        )
        return np.array(sigmas) ** -2


@dataclass(frozen=True, eq=False)
class Fit:
    T: Pose  # Carries the points onto the target.
    gaps: Array  # GAP, STRETCH and SHEAR.
    information: Array  # (9, 9) the inverse of the unknowns' covariance.
    support: float  # The log of how much likelier the data are for this pose than by chance.
    residuals: Array  # For each edge point, how much further off than the gap its partner lies; NaN if it has none.
    sigmas: Array
    partners: Array  # Indices into the target's edges.
    height_misfit: float  # RMS in sigmas, less the outliers. True matches lie near 1.
    print_misfit: float

    @property
    def gap(self) -> float:
        return float(self.gaps[0])

    @cached_property
    def covariance(self) -> Array:
        return np.linalg.inv(self.information)


def refine(
    starts: Array | Sequence[Pose],
    edges: EdgeTerm,
    prior: Prior,
    heights: SurfaceTerm = NO_SURFACE,
    marks: SurfaceTerm = NO_SURFACE,
    steps: int = MOST_STEPS,
) -> list[Fit]:
    """One fit from each of (K, 4, 4) starts, the best supported first."""
    poses, count = np.array(starts, np.float64).reshape(-1, 4, 4), len(starts)
    gaps, systems = np.zeros((count, 3)), np.empty((count, UNKNOWNS, UNKNOWNS + 1))
    scores, matches = np.empty((count, 3)), np.empty((count, 3, len(edges.points)))
    _solve(poses, gaps, prior.gap, prior.weights, edges, heights, marks, steps, systems, scores, matches)
    fits = []
    for k in np.argsort(-scores[:, 0], kind="stable"):
        (support, of_heights, of_print), (residuals, sigmas, partners) = scores[k].tolist(), matches[k]
        found = residuals, sigmas, partners.astype(int)
        fits.append(Fit(poses[k], gaps[k], systems[k, :, :-1], support, *found, of_heights, of_print))
    return fits


@inline
def _partner(index: EdgeIndex, x: float, y: float, nx: float, ny: float) -> int:
    column, row = int((x - index.origin[0]) / REACH), int((y - index.origin[1]) / REACH)
    best, least = -1, REACH**2
    if 0 <= column < index.starts.shape[1] - 2:
        for r in range(max(row - 1, 0), min(row + 2, index.starts.shape[0])):
            for j in range(index.starts[r, max(column - 1, 0)], index.starts[r, column + 2]):
                squared = (index.table[j, X] - x) ** 2 + (index.table[j, Y] - y) ** 2
                if squared < least and index.table[j, NX] * nx + index.table[j, NY] * ny > FACING:
                    best, least = j, squared
    return best


@inline
def _density(squared: float) -> float:
    """Of Student's t at this squared residual, in sigmas."""
    base = 1 + squared / FREEDOM
    return 0.375 / (base * base * np.sqrt(base))


@kernel
def _add_edges(
    system: Array, T: Array, pivot: Vector, gaps: Array, term: EdgeTerm, extra: float, matches: Array
) -> float:
    """Adds the term's equations, and returns its support."""
    points, table, share, support = term.points, term.target.table, term.spacing / STRETCH_LENGTH, 0.0
    for i in range(len(points)):
        p = moved(T, (points[i, X], points[i, Y], points[i, Z]))
        nx, ny = T[0, 0] * points[i, NX] + T[0, 1] * points[i, NY], T[1, 0] * points[i, NX] + T[1, 1] * points[i, NY]
        stretch, shear = nx * nx - ny * ny, 2 * nx * ny
        gap = gaps[0] + gaps[1] * stretch + gaps[2] * shear
        j = _partner(term.target, p[0] + gap * nx, p[1] + gap * ny, nx, ny)
        own = term.scale * points[i, SIGMA]
        chance = STRAYS + (1 - STRAYS) * own**2 / (own**2 + REACH**2)  # A vague point may well find no partner.
        matches[0, i], matches[1, i], matches[2, i], likely = np.nan, own, -1, 0.0
        if j >= 0:
            residual = (table[j, X] - p[0]) * nx + (table[j, Y] - p[1]) * ny - gap
            askew = ASKEW * (1 - table[j, NX] * nx - table[j, NY] * ny)
            variance = own**2 + (term.scale * table[j, SIGMA]) ** 2 + extra**2 + askew**2
            squared = residual**2 / variance
            likely = (1 - STRAYS) * _density(squared) * 2 * REACH / np.sqrt(variance)
            weight = share * likely / (likely + STRAYS) * (FREEDOM + 1) / (FREEDOM + squared) / variance
            x, y, z = plus(p, pivot, -1.0)
            add_row(system, (nx, ny, x * ny - y * nx, 1.0, stretch, shear, 0.0, -z * ny, z * nx, residual), weight)
            matches[0, i], matches[1, i], matches[2, i] = residual, np.sqrt(variance), term.target.order[j]
        support += share * np.log(likely + chance)
    return support


@kernel
def _add_surface(
    system: Array, T: Array, pivot: Vector, term: SurfaceTerm, extra: float, of_heights: bool
) -> tuple[float, float]:
    """Adds the term's equations, and returns its support and its misfit.

    Print only turns a part: it wanders from one part to the next, and so does not say where the edges are.
    """
    share, loss, trusted = term.area / PATCH_AREA / max(len(term.points), 1), 0.0, 1e-9
    on = 1.0 if of_heights else 0.0
    for i in range(len(term.points)):
        p = moved(T, row3(term.points, i))
        u, v = (p[0] - term.origin[0]) / term.cell, (p[1] - term.origin[1]) / term.cell
        trust = bilinear(term.trust, u, v)[0]
        value, dx, dy = bilinear(term.values, u, v)
        dx, dy, residual = -dx / term.cell, -dy / term.cell, value - (p[2] if of_heights else term.points[i, 3])
        # Where the values are steep, a slight error of place is a large one of value.
        variance = term.sigma**2 + (dx * dx + dy * dy) * (0.25 * term.cell**2 + extra**2) + on * 0.25 * extra**2
        squared = residual**2 / variance
        x, y, z = plus(p, pivot, -1.0)
        row = on * dx, on * dy, x * dy - y * dx, 0.0, 0.0, 0.0, on, on * (y - z * dy), on * (z * dx - x), residual
        add_row(system, row, share * trust * (FREEDOM + 1) / (FREEDOM + squared) / variance)
        loss, trusted = loss + trust * (FREEDOM + 1) * np.log1p(squared / FREEDOM), trusted + trust
    return -0.5 * loss / trusted * term.area / PATCH_AREA, np.sqrt(loss / trusted)


@kernel
def _solve(
    poses: Array, gaps: Array, usual_gap: float, weights: Array, edges: EdgeTerm, heights: SurfaceTerm,
    marks: SurfaceTerm, steps: int, systems: Array, scores: Array, matches: Array,
) -> None:  # fmt: skip
    centre = edges.points[:, X].mean(), edges.points[:, Y].mean(), edges.points[:, Z].mean()
    for k in range(len(poses)):
        T, system, travelled, extra = poses[k], systems[k], np.zeros(UNKNOWNS), FIRST_SIGMA
        gaps[k, 0], last = usual_gap, False
        for step in range(steps + 1):
            pivot = moved(T, centre)
            system.fill(0.0)
            scores[k, 0] = _add_edges(system, T, pivot, gaps[k], edges, extra, matches[k])
            for index, term in enumerate((heights, marks)):
                support, scores[k, 1 + index] = _add_surface(system, T, pivot, term, extra, index == 0)
                scores[k, 0] += support
            for j in range(UNKNOWNS):
                system[j, j] += weights[j]
                system[j, UNKNOWNS] -= weights[j] * travelled[j]
                scores[k, 0] -= 0.5 * weights[j] * travelled[j] ** 2
            if last:
                break
            system[TURN, TURN] *= 1.02  # A round part's turn is all but free, and noise alone would spin it.
            system[TURN, TURN] += 20.0
            solve_in_place(system)
            change, size = system[:, UNKNOWNS], 0.0
            turn_by(T, (change[ROLL], change[PITCH], change[TURN]), pivot)
            for axis, j in enumerate((SHIFT_X, SHIFT_Y, RISE)):
                T[axis, 3], gaps[k, axis] = T[axis, 3] + change[j], gaps[k, axis] + change[GAP + axis]
            for j in range(UNKNOWNS):
                travelled[j] += change[j]
                size = max(size, abs(change[j]) * (0.02 if j in (TURN, ROLL, PITCH) else 1.0))
            last = step == steps - 1 or (size < SETTLED + 0.03 * edges.spacing and extra == 0)
            extra = 0.0 if extra < 0.3 * FIRST_SIGMA else 0.5 * extra
