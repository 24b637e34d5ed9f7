"""Closed curves in the plane, and the signed distance to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from snugfit.geometry.jit import inline, kernel
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import bilinear

FIELD_CELLS = 10  # Distance is exact this many cells from the curve, and flat beyond.
SPACING = 1.5  # Cells between an outline's points.


class Field(NamedTuple):
    """An outline as kernels read it."""

    distances: Array  # On a grid; negative inside.
    nearest: Array  # For each cell, an index into `doubt` and `reach`.
    doubt: Array
    reach: Array
    origin: Array
    cell: float


@dataclass(frozen=True, eq=False)
class Outline:
    """Evenly spaced points, anticlockwise. Lengths are in the caller's unit, of which `cell` is the resolution."""

    points: Array  # (N, 2)
    doubt: Array  # (N,) How far each point may lie from the true edge, beyond the noise that all share.
    reach: Array  # (N,) How far outside each point the true edge may lie besides, hidden from view.
    cell: float

    @classmethod
    def through(cls, corners: Array, cell: float, doubt: Array | float = 0.0, reach: Array | float = 0.0) -> "Outline":
        table = np.empty((len(corners), 4))
        table[:, :2], table[:, 2], table[:, 3] = corners, doubt, reach
        spaced = _respace(table, SPACING * cell)
        spaced = spaced if _area_and_centre(spaced)[0] > 0 else spaced[::-1]
        return cls(spaced[:, :2].copy(), spaced[:, 2].copy(), spaced[:, 3].copy(), cell)

    @cached_property
    def area(self) -> float:
        return float(_area_and_centre(self.points)[0])

    @cached_property
    def centre(self) -> Array:
        return np.array(_area_and_centre(self.points)[1:])

    @cached_property
    def radius(self) -> float:
        return float(np.sqrt(np.square(self.points - self.centre).sum(1).max()))

    @property
    def perimeter(self) -> float:
        return len(self.points) * SPACING * self.cell

    @cached_property
    def normals(self) -> Array:
        """Outward, from chords long enough to ignore single cells."""
        return loop_normals(self.points, 2)

    @cached_property
    def field(self) -> "Field":
        origin = self.points.min(0) - (FIELD_CELLS + 1) * self.cell
        cells = (self.points - origin) / self.cell
        inside = self.mask(origin, tuple((cells.max(0) + FIELD_CELLS + 3).astype(int)[::-1]))
        distances, nearest = _signed_distance(cells, inside)
        return Field(
            distances * np.float32(self.cell),
            nearest,
            np.append(self.doubt, 0),
            np.append(self.reach, 0),
            origin,
            self.cell,
        )

    def distance(self, xy: Array) -> tuple[Array, Array]:
        """Signed distances of (N, 2) places, and the doubt of the points nearest them."""
        return _look_up(self.field, np.ascontiguousarray(xy))

    def mask(self, origin: Array, shape: tuple[int, ...]) -> Array:
        """The cells inside, on a grid of this outline's resolution."""
        fixed = np.rint((self.points - origin) * (16 / self.cell)).astype(np.int32)
        return cv2.fillPoly(np.zeros(shape, np.uint8), [fixed], (1,), shift=4).view(bool)

    def smoothed(self, values: Array, length: float) -> Array:
        """A Gaussian mean of one value per point, along the curve."""
        return smooth_loop(values.reshape(-1, 1).astype(np.float64), length / (SPACING * self.cell))[:, 0]


@inline
def field_at(field: Field, x: float, y: float) -> tuple[float, float, float, float, float]:
    """Signed distance, its two slopes, doubt and reach."""
    col, row = (x - field.origin[0]) / field.cell, (y - field.origin[1]) / field.cell
    value, dx, dy = bilinear(field.distances, col, row)
    rows, columns = field.nearest.shape
    nearest = field.nearest[min(max(int(row + 0.5), 0), rows - 1), min(max(int(col + 0.5), 0), columns - 1)]
    return value, dx / field.cell, dy / field.cell, field.doubt[nearest], field.reach[nearest]


@kernel
def _look_up(field: Field, xy: Array) -> tuple[Array, Array]:
    distances, doubts = np.empty(len(xy)), np.empty(len(xy))
    for i in range(len(xy)):
        distances[i], _, _, doubts[i], _ = field_at(field, xy[i, 0], xy[i, 1])
    return distances, doubts


@kernel
def smooth_loop(values: Array, sigma: float) -> Array:
    count, reach = len(values), int(2.5 * sigma) + 1
    result, total = np.zeros_like(values), 0.0
    for k in range(-reach, reach + 1):
        weight = np.exp(-0.5 * (k / sigma) ** 2)
        total += weight
        j = k % count
        for i in range(count):
            for axis in range(values.shape[1]):
                result[i, axis] += weight * values[j, axis]
            j = j + 1 if j + 1 < count else 0
    return result / total


@kernel
def loop_normals(points: Array, span: int) -> Array:
    normals = np.empty_like(points)
    for i in range(len(points)):
        ahead, behind = (i + span) % len(points), (i - span) % len(points)
        dx, dy = points[ahead, 0] - points[behind, 0], points[ahead, 1] - points[behind, 1]
        length = np.sqrt(dx * dx + dy * dy) + 1e-30
        normals[i, 0], normals[i, 1] = dy / length, -dx / length
    return normals


@kernel
def _respace(corners: Array, spacing: float) -> Array:
    count = len(corners)
    travelled = np.zeros(count + 1)
    for i in range(count):
        j = (i + 1) % count
        travelled[i + 1] = travelled[i] + np.hypot(corners[j, 0] - corners[i, 0], corners[j, 1] - corners[i, 1])
    points, i = np.empty((max(8, int(travelled[-1] / spacing + 0.5)), corners.shape[1])), 0
    for k in range(len(points)):
        wanted = travelled[-1] * k / len(points)
        while travelled[i + 1] < wanted:
            i += 1
        t = (wanted - travelled[i]) / (travelled[i + 1] - travelled[i] + 1e-30)
        for axis in range(corners.shape[1]):
            points[k, axis] = (1 - t) * corners[i, axis] + t * corners[(i + 1) % count, axis]
    return points


@kernel
def _area_and_centre(points: Array) -> tuple[float, float, float]:
    area, x, y = 1e-30, 0.0, 0.0
    for i in range(len(points)):
        ax, ay, bx, by = points[i - 1, 0], points[i - 1, 1], points[i, 0], points[i, 1]
        cross = ax * by - ay * bx
        area, x, y = area + cross, x + (ax + bx) * cross, y + (ay + by) * cross
    return area / 2, x / (3 * area), y / (3 * area)


@inline
def _to_segment(points: Array, a: int, b: int, x: float, y: float) -> tuple[float, float]:
    """The squared distance, and a number that is positive on the segment's outer side."""
    dx, dy, px, py = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], x - points[a, 0], y - points[a, 1]
    t = min(max((px * dx + py * dy) / (dx * dx + dy * dy + 1e-30), 0.0), 1.0)
    return (px - t * dx) ** 2 + (py - t * dy) ** 2, px * dy - py * dx


@kernel
def _signed_distance(points: Array, inside: Array) -> tuple[Array, Array]:
    grid: Array = np.full(inside.shape, FIELD_CELLS**2, np.float32)
    nearest: Array = np.full(inside.shape, -1, np.int32)
    for i in range(len(points)):
        x, y = np.float32(points[i, 0]), np.float32(points[i, 1])
        for row in range(int(y) - FIELD_CELLS + 1, int(y) + FIELD_CELLS + 1):
            for col in range(np.uintp(int(x) - FIELD_CELLS + 1), np.uintp(int(x) + FIELD_CELLS + 1)):
                squared = (np.float32(col) - x) ** 2 + (np.float32(row) - y) ** 2
                closer = squared < grid[row, col]
                nearest[row, col] = i if closer else nearest[row, col]
                grid[row, col] = squared if closer else grid[row, col]
    for row in range(grid.shape[0]):
        for col in range(grid.shape[1]):
            i, outer = nearest[row, col], not inside[row, col]
            square = float(grid[row, col])
            if square < 16:
                before = _to_segment(points, i - 1, i, col, row)
                after = _to_segment(points, i, i + 1 if i + 1 < len(points) else 0, col, row)
                square, side = before if before[0] < after[0] else after
                outer = side > 0 if square < 1 else outer  # The mask is only right to within a cell.
            grid[row, col] = np.sqrt(square) if outer else -np.sqrt(square)
    return grid, nearest
