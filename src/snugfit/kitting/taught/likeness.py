"""Laying a part on its taught self: heights, outline and look, fitted together."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from snugfit.geometry.jit import kernel
from snugfit.geometry.least_squares import add_row, solve_in_place
from snugfit.geometry.outline import Field, Outline, field_at
from snugfit.geometry.poses import Array, Pose, apply, lifted, planar, shifted
from snugfit.geometry.raster import bilinear, grown, sample, shrunk, smooth_where
from snugfit.geometry.vectors import moved, row3, turn_by
from snugfit.kitting.edges import edge_noise, trace_as_seen
from snugfit.kitting.scene import Part
from snugfit.kitting.taught.recipe import Slot
from snugfit.kitting.taught.relief import Relief, relief_of

SURFACE_POINTS, PRINT_POINTS, EDGE_POINTS = 150, 60, 72
TURNS = 72
HEIGHTS, EDGE, LOOK = range(3)
LOOK_NOISE = 0.13  # Shading and uneven light.
STEEP = 0.45  # The slope beyond which look is mostly shading.
PATCH, STRETCH = 0.007, 0.010  # Errors are independent beyond these lengths, on a surface and along an edge.
ITERATIONS = 12
LEVER = 0.03
SIDE = 0.006
SLACK = 0.0007  # One sigma of the gap about its usual value, and of the look's shift.


class Face(NamedTuple):
    """A part's top as kernels read it."""

    heights: Array
    trust: Array  # 1 where the heights are the part's own, well inside its edge.
    look: Array  # About the part's usual look.
    plain: Array  # 1 where the look is print rather than shading.
    origin: Array
    cell: float


@dataclass(frozen=True, eq=False)
class Specimen:
    """A part as one frame shows it."""

    face: Face
    outline: Outline
    surface: Array  # (N, 5) x, y, z, look, and the weight of that look.
    edge: Array  # (M, 7) x, y, z, doubt, reach, and the outward normal.
    brightness: float | None  # Its usual look.
    noise: float
    edge_noise: float
    blur: float


@dataclass(frozen=True, eq=False)
class Likeness:
    T: Pose  # Carries the specimen onto the taught part.
    gap: float  # How far inside the taught outline its edge lies, on the whole.
    misfits: Array  # Of HEIGHTS, EDGE and LOOK, in sigmas.
    cost: float  # About chi-squared.
    information: Array  # Of the shift, the turn times LEVER, the gap and the look's shift.

    @property
    def tilt(self) -> float:
        return float(np.arccos(min(self.T[2, 2], 1.0)))

    @property
    def tilted(self) -> bool:
        return self.tilt > 0.01

    @property
    def tilt_doubt(self) -> float:
        """One sigma, about the axis that the shape holds least: a bottle may have rolled by any amount."""
        return float(np.sqrt(np.linalg.eigvalsh(np.linalg.inv(self.information + np.eye(9))[3:5, 3:5])[-1])) / LEVER


def sample_loose(part: Part, with_look: bool) -> Specimen:
    view = part.view
    relief = relief_of(view, np.eye(3), view.origin, view.heights.shape, view.cell)
    outline = part.outline if part.flat else trace_as_seen(view, part.mask, part.neighbours)
    return sample_seated(relief, part.mask, outline, with_look)


@lru_cache(256)
def sample_taught(slot: Slot) -> Specimen:
    return sample_seated(slot.filled, slot.mask, slot.outline, bool(slot.filled.look.any()))


def sample_seated(relief: Relief, mask: Array, outline: Outline, with_look: bool) -> Specimen:
    cell, inset = relief.cell, 1.2 + 2 * relief.blur / relief.cell
    shown = mask & relief.seen
    inner = shrunk(mask, inset) & ~grown(~relief.seen, 1)
    inner = inner if inner.sum() > 12 else shown if shown.any() else mask
    heights = smooth_where(relief.heights, inner, 0.6 + 1.2 * relief.noise / cell, 1e-9)
    heights = np.where(grown(inner, 2), heights, relief.heights)
    slope = cv2.magnitude(*(cv2.Sobel(heights, cv2.CV_32F, dx, 1 - dx, scale=1 / (8 * cell)) for dx in (0, 1)))
    plain = shrunk(inner & (cv2.blur(slope, (3, 3)) < STEEP + 100 * relief.noise), 0.0015 / cell) & with_look
    usual = float(np.median(relief.look[plain if plain.sum() > 12 else inner]))
    look = smooth_where(relief.look - np.float32(usual), plain, 0.0008 / cell, 0.05)
    face = Face(heights, inner.astype(np.float32), look, plain.astype(np.float32), relief.origin, cell)
    cells = np.flatnonzero(inner)
    marked = np.flatnonzero(plain & (np.abs(look) > 2.5 * LOOK_NOISE))
    rows, columns = np.unravel_index(np.append(_some(cells, SURFACE_POINTS), _some(marked, PRINT_POINTS)), mask.shape)
    xy = relief.to_table(np.column_stack([columns, rows]))
    surface = np.column_stack([xy, *(grid[rows, columns] for grid in (heights, look, face.plain))])
    near, far = (relief.heights_at(outline.points - times * inset * cell * outline.normals) for times in (1, 1.7))
    tops = np.clip(near + (near - far) / 0.7, 0.5 * near, near + 0.5 * inset * cell)  # Carried on to the edge.
    edge = _some(np.column_stack([outline.points, tops, outline.doubt, outline.reach, outline.normals]), EDGE_POINTS)
    brightness = usual if with_look else None
    return Specimen(face, outline, surface, edge, brightness, relief.noise, edge_noise(relief), relief.blur)


def _some(items: Array, most: int) -> Array:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).astype(int)]


def centred_turns(part: Specimen, taught: Specimen, outline: Outline, most: int) -> list[Pose]:
    """Poses with centre on centre, at the turns where the two are most alike."""
    there, back = shifted(outline.centre), shifted(-part.outline.centre)
    scales = _scales(part, taught)
    costs = _sweep(taught.face, outline.field, part.surface, part.edge, part.outline.centre, outline.centre, scales)
    dips = np.flatnonzero((costs <= np.roll(costs, 1)) & (costs < np.roll(costs, -1)) & (costs < 2 * costs.min() + 1))
    turns = dips[np.argsort(costs[dips])][:most].tolist()
    turns += [0] * bool(costs[0] < 1.1 * costs.min() + 0.1 or not turns)
    return [lifted(there @ planar(0, 0, 2 * np.pi * turn / TURNS) @ back) for turn in turns]


def fit(part: Specimen, taught: Specimen, outline: Outline, T: Pose, may_tilt: bool, gap: float) -> Likeness:
    """Refine `T`. `outline` is what the part's edge should follow, about `gap` inside it."""
    area = max(float(part.face.trust.sum()) * part.face.cell**2, 4 * PATCH**2)
    counts = np.array([min(area / PATCH**2, 60), outline.perimeter / STRETCH, min(area / PATCH**2, 40)])
    weights = counts / [len(part.surface), len(part.edge), len(part.surface)]
    T = T.copy()
    x, y, z = apply(T, part.surface[:, :3]).T
    T[2, 3] += np.median(
        sample(taught.face.heights, (np.column_stack([x, y]) - taught.face.origin) / taught.face.cell) - z
    )
    gap, losses, system = _settle(
        taught.face, outline.field, part.surface, part.edge, T, _scales(part, taught), weights, may_tilt, gap
    )
    return Likeness(T, gap, np.sqrt(losses), float(losses @ counts), system[:, :9] + np.diag([0] * 6 + [SLACK**-2] * 3))


def _scales(part: Specimen, taught: Specimen) -> Array:
    """Sigmas of HEIGHTS, EDGE and LOOK."""
    look = LOOK_NOISE if None not in (part.brightness, taught.brightness) else 1e6
    height = np.hypot(0.0002, 0.7 * np.hypot(part.noise, taught.noise))
    return np.array([height, np.hypot(part.edge_noise, taught.edge_noise) / np.sqrt(2), look])


@kernel
def _sweep(face: Face, field: Field, surface: Array, edge: Array, here: Array, there: Array, scales: Array) -> Array:
    """A rough cost for each turn, which forgives any tilt and any uniform gap."""
    costs, system, sums = np.empty(TURNS), np.empty((3, 4)), np.empty(3)
    for turn in range(TURNS):
        cos, sin = np.cos(2 * np.pi * turn / TURNS), np.sin(2 * np.pi * turn / TURNS)
        total = squares = look = rises = 0.0
        for k in range(0, len(edge), 2):
            x, y = edge[k, 0] - here[0], edge[k, 1] - here[1]
            value = field_at(field, there[0] + cos * x - sin * y, there[1] + sin * x + cos * y)[0]
            total, squares = total + value, squares + value * value
        count = (len(edge) + 1) // 2
        system.fill(0.0)
        for k in range(0, len(surface), 2):
            x, y = surface[k, 0] - here[0], surface[k, 1] - here[1]
            u = (there[0] + cos * x - sin * y - face.origin[0]) / face.cell
            v = (there[1] + sin * x + cos * y - face.origin[1]) / face.cell
            trust, rise = bilinear(face.trust, u, v)[0], bilinear(face.heights, u, v)[0] - surface[k, 2]
            add_row(system, (x, y, 1.0, rise), trust)
            rises += trust * rise * rise
            look += surface[k, 4] * min(((bilinear(face.look, u, v)[0] - surface[k, 3]) / scales[LOOK]) ** 2, 16.0)
        trusted = system[2, 2] + 1e-6
        for j in range(3):
            sums[j] = system[j, 3]
            system[j, j] += 1e-7
        solve_in_place(system)
        for j in range(3):
            rises -= sums[j] * system[j, 3]
        spread = (squares / count - (total / count) ** 2) / (scales[EDGE] + 0.0007) ** 2
        costs[turn] = spread + rises / trusted / (scales[HEIGHTS] + 0.0007) ** 2 + look / len(surface)
    return costs


@kernel
def _settle(
    face: Face, field: Field, surface: Array, edge: Array, T: Array, scales: Array, weights: Array, may_tilt: bool,
    usual_gap: float,
) -> tuple[float, Array, Array]:  # fmt: skip
    """Robust Gauss-Newton on the pose, in place, and on the gap. Also gives each term's mean loss, and the equations.

    The look has a small shift of its own: print wanders on a part, and cameras misplace intensity against depth.
    """
    system, losses = np.empty((9, 10)), np.zeros(3)
    gap, du, dv, last = usual_gap, 0.0, 0.0, False
    for iteration in range(ITERATIONS + 1):
        wide = 2.5 + 6 * 0.5**iteration
        system.fill(0.0)
        centre = moved(T, row3(surface, len(surface) // 3))
        for k in range(len(surface)):
            x, y, z = moved(T, row3(surface, k))
            u, v = (x - face.origin[0]) / face.cell, (y - face.origin[1]) / face.cell
            ax, ay, az = (x - centre[0]) / LEVER, (y - centre[1]) / LEVER, (z - centre[2]) / LEVER
            height, gx, gy = bilinear(face.heights, u, v)
            trust, gx, gy = bilinear(face.trust, u, v)[0], gx / face.cell, gy / face.cell
            variance = scales[HEIGHTS] ** 2 + (gx * gx + gy * gy) * scales[EDGE] ** 2
            weight = 1 / (1 + (height - z) ** 2 / (variance * wide**2))
            losses[HEIGHTS] += last * (1 - trust - trust * wide**2 * np.log(weight)) / len(surface)
            row = (-gx, -gy, 1.0, ay + az * gy, -az * gx - ax, ay * gx - ax * gy, 0.0, 0.0, 0.0, height - z)
            add_row(system, row, trust * weight * weights[HEIGHTS] / variance)
            plain = surface[k, 4] * bilinear(face.plain, u, v)[0]
            if plain > 0:
                look, gx, gy = bilinear(face.look, u + du / face.cell, v + dv / face.cell)
                gx, gy, miss = gx / face.cell, gy / face.cell, surface[k, 3] - look
                variance = scales[LOOK] ** 2 + (gx * gx + gy * gy) * 0.0005**2
                weight = 1 / (1 + miss**2 / (variance * wide**2))
                losses[LOOK] -= last * plain * wide**2 * np.log(weight) / len(surface)
                if abs(gx) + abs(gy) > 0.05 / 0.001:
                    row = (gx, gy, 0.0, -az * gy, az * gx, ax * gy - ay * gx, 0.0, gx, gy, miss)
                    add_row(system, row, plain * weight * weights[LOOK] / variance)
        for k in range(len(edge)):
            x, y, z = moved(T, row3(edge, k))
            ax, ay, az = (x - centre[0]) / LEVER, (y - centre[1]) / LEVER, (z - centre[2]) / LEVER
            value, gx, gy, doubt, _ = field_at(field, x, y)
            # A tilted part's silhouette runs some way down its side, and its low side overhangs what is widest.
            leaning = T[2, 0] * edge[k, 5] + T[2, 1] * edge[k, 6]
            leaning *= SIDE if leaning > 0 else SIDE / 3
            value += leaning
            variance = scales[EDGE] ** 2 + doubt**2 + edge[k, 3] ** 2 + leaning**2 + (value < -gap) * edge[k, 4] ** 2
            weight, trust = 1 / (1 + (value + gap) ** 2 / (variance * wide**2)), scales[EDGE] ** 2 / variance
            losses[EDGE] += last * (0.5 * (1 - trust) - wide**2 * np.log(weight)) / len(edge)
            row = (gx, gy, 0.0, -az * gy, az * gx, ax * gy - ay * gx, 1.0, 0.0, 0.0, -gap - value)
            add_row(system, row, weight * weights[EDGE] / variance)
        if last:
            break
        _steady(system, may_tilt, usual_gap - gap, du, dv)
        solve_in_place(system)
        turn_by(T, (system[3, 9] / LEVER, system[4, 9] / LEVER, system[5, 9] / LEVER), centre)
        size = 0.0
        for j in range(6):
            size = max(size, abs(system[j, 9]))
        for axis in range(3):
            T[axis, 3] += system[axis, 9]
        gap, du, dv = gap + system[6, 9], du + system[7, 9], dv + system[8, 9]
        last = iteration == ITERATIONS - 1 or (iteration >= 4 and size < 0.00005)
    return gap, losses, system


@kernel
def _steady(system: Array, may_tilt: bool, gap_left: float, du: float, dv: float) -> None:
    """Hold what the data leaves free: the pose where it is, the gap as usual, and the look unshifted."""
    for j in range(6):
        system[j, j] += 1 / 0.0012**2 if may_tilt or j not in (3, 4) else 1e20
    for j, wanted in ((6, gap_left), (7, -du), (8, -dv)):
        system[j, j] += 1 / SLACK**2
        system[j, 9] += wanted / SLACK**2
