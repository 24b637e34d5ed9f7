"""Oriented edge points: where a surface steps down, along a mask's border or anywhere on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import cv2
import numpy as np

from snugfit.geometry.jit import inline, kernel
from snugfit.geometry.outline import loop_normals, respace, smooth_loop
from snugfit.geometry.poses import Array, Pose, apply
from snugfit.geometry.raster import bilinear
from snugfit.sensing.heightmap import Grid

LOW, MIDDLE, HIGH = 0, 1, 2
WALL_LEVELS = (0.2, 0.5, 0.9)  # A wall is measured where it crosses these shares of its own rise.
PART_LEVELS = (0.3, 0.6, 1.0)  # A part is measured by the shadow of all that lies below these shares of its height.
X, Y, NX, NY, Z, SIGMA = range(6)  # The columns of `Edges.at`.

GENTLEST = 0.3  # Rise over run. A gentler slope holds nothing in place.
SLOPE_END = 0.22  # A slope ends where it has fallen to this share of its steepest.
LONGEST_RUN = 0.016  # Each way from the steepest point.
PROBE = 0.5  # Cells between the samples taken across an edge.


@dataclass(frozen=True, eq=False)
class Edges:
    xy: Array  # (N, 2) halfway down the step.
    normals: Array  # (N, 2) downhill: out of a part, and into a pocket.
    top: Array  # (N,) the heights between which the surface steps.
    foot: Array
    run: Array  # (N,) the width of the whole slope.
    offsets: Array  # (N, 3) along the normal, to where the edge lies at each of the three levels.
    sigmas: Array  # (N, 3) of those offsets.

    @classmethod
    def of(cls, xy: Array, normals: Array, top: Array | float, foot: Array | float, sigma: Array | float) -> "Edges":
        """An upright step."""
        zeros = np.zeros(len(xy))
        return cls(
            xy, normals, zeros + top, zeros + foot, zeros, np.zeros((len(xy), 3)), np.tile(zeros + sigma, (3, 1)).T
        )

    @classmethod
    def joined(cls, several: Sequence["Edges"]) -> "Edges":
        several = several or [cls.of(np.zeros((0, 2)), np.zeros((0, 2)), 0, 0, 0)]
        return cls(*(np.concatenate([getattr(each, item.name) for each in several]) for item in fields(cls)))

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, chosen: Array | slice) -> "Edges":
        return Edges(*(column[chosen] for column in vars(self).values()))

    def moved(self, T: Pose, rise: float = 0.0) -> "Edges":
        """By a planar motion."""
        xy, normals = apply(T, self.xy), self.normals @ T[:2, :2].T
        return replace(self, xy=xy, normals=normals, top=self.top + rise, foot=self.foot + rise)

    def at(self, level: float, facing: int = 1) -> Array:
        """The (N, 6) table that kernels read, at or between the levels. With `facing` -1 the normals are reversed."""
        weights = np.maximum(1 - np.abs(np.arange(3) - level), 0)
        table = np.empty((len(self), 6))
        table[:, :2], table[:, 2:4] = self.xy + self.normals * (self.offsets @ weights)[:, None], facing * self.normals
        table[:, Z], table[:, SIGMA] = self.top, self.sigmas @ weights
        return table


def spacing_of(grid: Grid) -> float:
    """Between neighbouring edge points."""
    return min(max(2 * grid.cell, 0.0014), 0.002)


def plain_sigma(grid: Grid) -> float:
    """Of an edge that is taken from a grid as it stands."""
    return float(np.hypot(0.35 * grid.cell, 0.6 * max(grid.blur, grid.noise)))


def find_steps(grid: Grid, where: Array, least_rise: float | None = None) -> Edges:
    """Every slope that is steepest in the cells `where`. A blurred step, a drafted wall and a mould are all one."""
    smoothing = 1 + 0.4 * grid.blur / grid.cell
    smooth = cv2.GaussianBlur(grid.heights, (0, 0), smoothing)
    dx, dy = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    least_rise = least_rise or grid.least_step
    least_slope = min(max(GENTLEST * grid.cell, 0.8 * grid.noise / smoothing), 0.25 * least_rise)
    apart, longest = spacing_of(grid) / grid.cell, LONGEST_RUN / grid.cell
    heights, where = np.ascontiguousarray(grid.heights), np.ascontiguousarray(where)
    found = _steps(heights, dx, dy, where, least_slope, least_rise, apart, longest)
    edges = Edges.of(grid.to_table(found[:, :2]), found[:, 2:4], found[:, 4], found[:, 5], plain_sigma(grid))
    return replace(edges, run=found[:, 6] * grid.cell)


def trace_loops(grid: Grid, mask: Array, least_bore: float) -> list[Array]:
    """The border of a mask, anticlockwise, then that of each hole of `least_bore` area, clockwise."""
    contours, family = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    outer = max(range(len(contours)), key=lambda index: cv2.contourArea(contours[index]))
    holes = [each for each, (*_, parent) in zip(contours, family[0], strict=True) if parent == outer]
    loops = []
    for contour in [contours[outer], *(hole for hole in holes if cv2.contourArea(hole) * grid.cell**2 > least_bore)]:
        smooth = smooth_loop(contour[::-1, 0].astype(np.float64), 1 + 0.3 * grid.blur / grid.cell)
        cells = respace(smooth, spacing_of(grid) / grid.cell)
        loops.append(grid.to_table(cells + 0.5 * loop_normals(cells, 1)))  # A contour runs through the last cells.
    return loops


@inline
def _slope_end(dx: Array, dy: Array, x: float, y: float, nx: float, ny: float, way: int, longest: float) -> float:
    """How far from (x, y) the slope goes on, uphill for `way` -1 and downhill for 1."""
    steepest, along = 0.0, 0.0
    while along < longest:
        u, v = x + way * along * nx, y + way * along * ny
        slope = -(bilinear(dx, u, v)[0] * nx + bilinear(dy, u, v)[0] * ny)
        if slope < SLOPE_END * steepest:
            break
        steepest, along = max(steepest, slope), along + 1.0
    return along


@inline
def _crossing(
    heights: Array, x: float, y: float, nx: float, ny: float, start: float, end: float, level: float
) -> float:
    """Where between `start` and `end`, along the normal, the surface first falls to `level`."""
    before, along = bilinear(heights, x + start * nx, y + start * ny)[0], start + PROBE
    while along < end:
        here = bilinear(heights, x + along * nx, y + along * ny)[0]
        if here <= level < before:
            return along - PROBE * (level - here) / (before - here)
        before, along = here, along + PROBE
    return 0.0


@kernel
def _steps(
    heights: Array, dx: Array, dy: Array, where: Array, least_slope: float, least_rise: float,
    apart: float, longest: float,
) -> Array:  # fmt: skip
    """Rows of x, y, the normal, top, foot and run, in cells."""
    rows, columns = heights.shape
    found, count = np.empty((int(rows * columns / apart) + 1, 7)), 0
    taken = np.zeros((int(rows / apart) + 2, int(columns / apart) + 2), np.uint8)  # A bit for each quarter of a turn.
    for y in range(1, rows - 1):
        for x in range(1, columns - 1):
            squared = dx[y, x] ** 2 + dy[y, x] ** 2
            if squared < least_slope**2 or not where[y, x]:
                continue
            nx, ny = -dx[y, x] / squared**0.5, -dy[y, x] / squared**0.5
            i, j = int(np.rint(1.3 * nx)), int(np.rint(1.3 * ny))
            ahead, behind = dx[y + j, x + i] ** 2 + dy[y + j, x + i] ** 2, dx[y - j, x - i] ** 2 + dy[y - j, x - i] ** 2
            # Thinned along the edge: one point in each row or column of `apart` cells.
            place = y if abs(nx) > abs(ny) else x
            if squared < max(ahead, behind) or int(place / apart) == int((place - 1) / apart):
                continue
            up, down = _slope_end(dx, dy, x, y, nx, ny, -1, longest), _slope_end(dx, dy, x, y, nx, ny, 1, longest)
            top, foot = -np.inf, np.inf
            for back in (0.0, 1.0):
                top = max(top, bilinear(heights, x - (up - back) * nx, y - (up - back) * ny)[0])
                foot = min(foot, bilinear(heights, x + (down - back) * nx, y + (down - back) * ny)[0])
            along = _crossing(heights, x, y, nx, ny, -up, down, (top + foot) / 2)
            u, v = min(max(x + along * nx, 0), columns - 1), min(max(y + along * ny, 0), rows - 1)
            bit = (1 if nx > 0 else 2) if abs(nx) > abs(ny) else (4 if ny > 0 else 8)
            if top - foot >= least_rise and count < len(found) and not taken[int(v / apart), int(u / apart)] & bit:
                taken[int(v / apart), int(u / apart)] |= bit
                for column, value in enumerate((u, v, nx, ny, top, foot, up + down)):
                    found[count, column] = value
                count += 1
    return found[:count].copy()
