"""Finding a taught kit in a view, whichever of its slots are filled."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from snugfit.geometry.jit import kernel
from snugfit.geometry.least_squares import add_row, solve_in_place
from snugfit.geometry.poses import Array, Pose, apply, invert, planar, shifted, yaw
from snugfit.geometry.raster import bilinear, grown, sample
from snugfit.kitting.taught.relief import Relief, looks_at
from snugfit.sensing.heightmap import Heightmap
from snugfit.sensing.overhead import OUTSIDE

COARSE_RADIUS = 11  # The search's cells across the kit's radius, at least; at most twice that.
SEARCH_POINTS, STEERING_POINTS, JUDGING_POINTS = 120, 500, 6000
SEEDS = 10
WORST_SEARCH_COST = 0.4  # Mean miss, in units of the kit's contrast.
MOST_ASTRAY = 0.22  # The share of the kit that may differ: hands, foreign parts, glare.
MOST_OFFSET = 0.002  # A kit that stands higher or lower by more than this, and noise, is another kit.
SHADE = 0.01  # Metres that one unit of look stands for, where the kit shows in intensity only.


@dataclass(frozen=True, eq=False)
class Pattern:
    """What a kit may look like: at each cell, anything from `low` to `high`."""

    kit: Relief
    low: Array
    high: Array
    extent: Array
    stands: bool  # The values are heights. Otherwise they come from `shading`.

    @cached_property
    def centre(self) -> Array:
        return self.kit.to_table(np.argwhere(self.extent[::2, ::2]).mean(0)[::-1] * 2)

    @cached_property
    def radius(self) -> float:
        return float(np.linalg.norm(self.levels[0][:, :2], axis=1).max())

    @cached_property
    def contrast(self) -> float:
        return max(float(np.quantile(np.abs(self.low[self.extent][::7]), 0.95)), 0.002)

    @cached_property
    def levels(self) -> list[Array]:
        """For cells of 2, 4, 8... times the kit's: (N, 6) x, y, low, high, slope and look, in a scattered order."""
        known = grown(self.extent, 4) if self.stands else self.extent
        grids = cv2.merge([self.low, self.high, self.kit.look, known.astype(np.float32)])
        levels, cell, reach = list[Array](), self.kit.cell, np.sqrt(self.extent.sum() / 2)
        while not levels or reach > 2 * COARSE_RADIUS:
            grids, cell, reach = cv2.pyrDown(grids), 2 * cell, reach / 2
            rows, columns = np.nonzero(grids[..., 3] > (0.1 if self.stands else 0.6))
            slope = np.hypot(*np.gradient(grids[..., 0]))[rows, columns]
            xy = np.column_stack([columns, rows]) * cell + self.kit.origin - self.centre
            table = np.column_stack([xy, grids[rows, columns, :2], slope, grids[rows, columns, 2]])
            levels.append(table[np.random.default_rng(0).permutation(len(table))])
        return levels

    @cached_property
    def steering(self) -> list[Array]:
        """Of each level, the points on its clearest edges."""
        steepest = (np.sort(np.argsort(-level[:, 4])[: max(len(level) // 6, 250)]) for level in self.levels)
        return [level[chosen[:STEERING_POINTS]] for level, chosen in zip(self.levels, steepest, strict=True)]


class _Plane(NamedTuple):
    """The view at one level of detail."""

    values: Array
    within: Array  # 1 where the kit could show.
    origin: Array
    cell: float


def shading(look: Array, known: Array) -> Array:
    """Look as a stand-in for height, about that of the table: the usual look of the `known` cells."""
    return SHADE * np.clip(look - np.float32(np.median(look[known][::5])), -0.7, 0.7)


def locate(pattern: Pattern, view: Heightmap) -> list[list[Pose]]:
    """For each such kit in view, the planar poses T_table_kit that explain it about equally well, best first."""
    values, within = view.heights, view.state != OUTSIDE
    if not pattern.stands:
        xy = view.xy(np.ones(values.shape, bool))
        within &= view.seen & ~grown(values > view.least_step, 0.004 / view.cell)  # Parts hide the table.
        values = shading(looks_at(view, xy, np.zeros(len(xy)))[0].reshape(values.shape), view.seen) * within
    images = [cv2.merge([values, within.astype(np.float32)])]
    skip = round(np.log2(pattern.kit.cell / view.cell))
    for _ in range(len(pattern.levels) + skip):
        images.append(cv2.pyrDown(images[-1]))
    ranks = [max(level + 1 + skip, 0) for level in range(len(pattern.levels))]
    planes = [
        _Plane(images[rank][..., 0].copy(), images[rank][..., 1].copy(), view.origin, view.cell * 2**rank)
        for rank in ranks
    ]
    if min(planes[-1].values.shape) < 2:
        return []
    found: list[tuple[float, float, Pose]] = []
    for pose in _seeds(pattern, planes[-1].values, view.origin, planes[-1].cell):
        for points, plane in list(zip(pattern.steering, planes, strict=True))[::-1]:
            _align(points, *plane, pose, pattern.radius, pattern.contrast)
        T = planar(*pose[:3]) @ invert(shifted(pattern.centre))
        astray, unlike = _astray(pattern, view, planes[0], pose)
        if (
            astray < MOST_ASTRAY
            and abs(pose[3]) < MOST_OFFSET + view.least_step
            and all(_apart(pattern, T, other) > 0.01 for *_, other in found)
        ):
            found.append((astray + unlike, astray, T))
    kits: list[list[tuple[float, Pose]]] = []
    for cost, _, T in sorted(found, key=lambda entry: entry[0]):
        centre, reach = apply(T, pattern.centre), np.sqrt(pattern.extent.sum()) * pattern.kit.cell
        same = [kit for kit in kits if np.linalg.norm(apply(kit[0][1], pattern.centre) - centre) < 0.6 * reach]
        if not same:
            kits.append([(cost, T)])
        elif cost < 1.25 * same[0][0][0] + 0.002:
            same[0].append((cost, T))
    return [[T for _, T in kit] for kit in kits]


def _apart(pattern: Pattern, A: Pose, B: Pose) -> float:
    shift = np.linalg.norm(apply(A, pattern.centre) - apply(B, pattern.centre))
    return float(shift + pattern.radius * abs((yaw(A) - yaw(B) + np.pi) % (2 * np.pi) - np.pi))


def _seeds(pattern: Pattern, image: Array, origin: Array, cell: float) -> list[Array]:
    """Poses of the kit's centre: x, y, angle and an offset in value."""
    turns = int(2 * np.pi * pattern.radius / (1.5 * cell))
    # However the kit is turned, the view is about as high around its centre.
    points, half = pattern.levels[-1], int(0.35 * pattern.radius / cell)
    low, high = points[np.argsort(np.abs(points[:, :2]).max(1))[: (2 * half + 1) ** 2], 2:4].mean(0)
    around = cv2.blur(image, (2 * half + 1,) * 2)
    possible = (
        np.abs(around - np.clip(around, low, high)) < 0.3 * pattern.contrast if pattern.stands else image < np.inf
    )
    costs = _search(points[:SEARCH_POINTS], image, possible, cell, turns, pattern.contrast)
    seeds, limit = list[Array](), min(WORST_SEARCH_COST, 1.6 * float(costs.min()) + 0.06)
    while len(seeds) < SEEDS and costs.flat[best := costs.argmin()] < limit:
        turn, y, x = map(int, np.unravel_index(best, costs.shape))
        seeds.append(np.array([*(origin + cell * np.array([x, y])), 2 * np.pi * turn / turns, 0]))
        costs[np.arange(turn - 4, turn + 5) % turns, max(y - 4, 0) : y + 5, max(x - 4, 0) : x + 5] = np.inf
    return seeds


def _astray(pattern: Pattern, view: Heightmap, plane: _Plane, pose: Array) -> tuple[float, float]:
    """The shares of the kit that differ in value, and in look where no part goes."""
    values, within, origin, cell = plane
    points = pattern.levels[0][:JUDGING_POINTS]
    xy = apply(planar(*pose[:3]), points[:, :2])
    found, cells = sample(values, (xy - origin) / cell) - pose[3], view.to_cells(xy)
    shown, gridded = sample(within, (xy - origin) / cell) > 0.9, ((cells > 0) & (cells < view.state.shape[::-1])).all(1)
    found *= gridded  # The grid ends where nothing more stands on the table.
    shown &= gridded | pattern.stands
    step = max(view.least_step, pattern.kit.least_step) if pattern.stands else 0.3 * pattern.contrast
    miss = found - np.clip(found, points[:, 2], points[:, 3])
    # Cameras bend heights differently at each place, by enough to matter across a whole kit.
    level = shown & (points[:, 3] - points[:, 2] < step) & (points[:, 4] < step) & (np.abs(miss) < 2.5 * step)
    terms = np.column_stack([points[:, :2] / pattern.radius, np.ones(len(points))])
    found -= terms @ np.linalg.solve(terms[level].T @ terms[level] + np.eye(3), miss[level] @ terms[level])
    wrong = ~shown | (np.abs(found - np.clip(found, points[:, 2], points[:, 3])) > step + 0.7 * points[:, 4])
    telling = np.abs(points[:, 2]) > step  # The bare table around a see-through tray matches anywhere.
    if not pattern.stands:  # Hidden places are no evidence either way, so what shows must match well.
        if shown.mean() < 0.4 or (shown & telling).mean() < 0.02:
            return 1.0, 0.0
        return max(3 * float(wrong[shown].mean()), float(wrong[shown & telling].mean())), 0.0
    astray = max(float(wrong.mean()), 0.5 * float(wrong[telling].mean()) if telling.any() else 1.0)
    plain = ~wrong & (points[:, 3] - points[:, 2] < step) & (points[:, 4] < step / 2) & telling
    if not plain.any() or view.source.frame.intensity is None:
        return astray, 0.0
    change = looks_at(view, xy[plain], found[plain])[0] - points[plain, 5]
    return astray, 0.5 * float(np.sum(np.abs(change - np.median(change)) > 0.45)) / len(points)


@kernel
def _search(points: Array, image: Array, possible: Array, cell: float, turns: int, contrast: float) -> Array:
    """The mean miss at each turn and place; infinite where the first points already rule the pose out."""
    rows, columns = image.shape
    costs, offsets = np.full((turns, rows, columns), np.inf, np.float32), np.empty((len(points), 2), np.int64)
    for turn in range(turns):
        cos, sin = np.cos(2 * np.pi * turn / turns) / cell, np.sin(2 * np.pi * turn / turns) / cell
        for k in range(len(points)):
            offsets[k, 0] = np.rint(cos * points[k, 0] - sin * points[k, 1])
            offsets[k, 1] = np.rint(sin * points[k, 0] + cos * points[k, 1])
        for y in range(rows):
            for x in range(columns):
                if not possible[y, x]:
                    continue
                cost = 0.0
                for k in range(len(points)):
                    u, v = x + offsets[k, 0], y + offsets[k, 1]
                    value = image[v, u] if 0 <= u < columns and 0 <= v < rows else 0.0
                    cost += min(max(points[k, 2] - value, value - points[k, 3], 0.0) / contrast, 1.0)
                    if cost > WORST_SEARCH_COST * (k + 5):
                        break
                else:
                    costs[turn, y, x] = cost / len(points)
    return costs


@kernel
def _align(
    points: Array, values: Array, within: Array, origin: Array, cell: float, pose: Array, radius: float, contrast: float
) -> None:
    """Robust Gauss-Newton on x, y, angle and the offset in value, in place."""
    system = np.empty((4, 5))
    for _ in range(8):
        cos, sin = np.cos(pose[2]), np.sin(pose[2])
        system.fill(0.0)
        for k in range(len(points)):
            rx, ry = cos * points[k, 0] - sin * points[k, 1], sin * points[k, 0] + cos * points[k, 1]
            u, v = (pose[0] + rx - origin[0]) / cell, (pose[1] + ry - origin[1]) / cell
            value, dx, dy = bilinear(values, u, v)
            miss = min(max(value - pose[3], points[k, 2]), points[k, 3]) + pose[3] - value
            if (miss != 0 or points[k, 2] == points[k, 3]) and bilinear(within, u, v)[0] > 0.9:
                weight = 1 / (1 + (miss / (0.15 * contrast)) ** 2)
                add_row(system, (dx, dy, (dy * rx - dx * ry) / radius, -1.0, miss), weight)
        damping = 1e-3 * (system[0, 0] + system[1, 1]) + 1e-12
        for j in range(3):
            system[j, j] += damping
        system[3, 3] += 1.0
        solve_in_place(system)
        pose[0], pose[1] = pose[0] + cell * system[0, 4], pose[1] + cell * system[1, 4]
        pose[2], pose[3] = pose[2] + cell * system[2, 4] / radius, pose[3] + system[3, 4]
        if max(abs(system[0, 4]), abs(system[1, 4]), abs(system[2, 4])) < 0.02:
            return
