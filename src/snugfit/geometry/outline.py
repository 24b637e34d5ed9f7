"""Closed curves in the plane, as (N, 2) points."""

from functools import cached_property
from typing import TYPE_CHECKING

import cv2
import numpy as np

from snugfit.geometry.jit import kernel
from snugfit.geometry.poses import Array


def enclosed(loops: list[Array], shape: tuple[int, ...]) -> Array:
    """The cells inside an odd number of the loops, which are given in cells."""
    fixed = [np.rint(loop * 16).astype(np.int32) for loop in loops]
    return cv2.fillPoly(np.zeros(shape, np.uint8), fixed, (1,), shift=4).view(bool)


@kernel
def contains(loop: Array, xy: Array) -> Array:
    """Which of (N, 2) places lie inside, by the number of times that a ray along x crosses the curve."""
    inside = np.zeros(len(xy), np.bool_)
    for j in range(len(loop)):
        ax, ay, bx, by = loop[j - 1, 0], loop[j - 1, 1], loop[j, 0], loop[j, 1]
        for i in range(len(xy)):
            inside[i] ^= (ay > xy[i, 1]) != (by > xy[i, 1]) and xy[i, 0] < ax + (xy[i, 1] - ay) * (bx - ax) / (by - ay)
    return inside


@kernel
def smooth_loop(values: Array, sigma: float) -> Array:
    """A Gaussian mean of (N, D) values along a closed curve."""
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
    """To the right of the way that the curve runs: outward, if that is anticlockwise."""
    normals = np.empty_like(points)
    for i in range(len(points)):
        ahead, behind = (i + span) % len(points), (i - span) % len(points)
        dx, dy = points[ahead, 0] - points[behind, 0], points[ahead, 1] - points[behind, 1]
        length = np.sqrt(dx * dx + dy * dy) + 1e-30
        normals[i, 0], normals[i, 1] = dy / length, -dx / length
    return normals


@kernel
def respace(corners: Array, spacing: float) -> Array:
    """At least eight evenly spaced points. Columns beyond x and y are interpolated with them."""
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
def area_and_centre(points: Array) -> tuple[float, float, float]:
    """The area is negative if the curve runs clockwise."""
    area, x, y = 1e-30, 0.0, 0.0
    for i in range(len(points)):
        ax, ay, bx, by = points[i - 1, 0], points[i - 1, 1], points[i, 0], points[i, 1]
        cross = ax * by - ay * bx
        area, x, y = area + cross, x + (ax + bx) * cross, y + (ay + by) * cross
    return area / 2, x / (3 * area), y / (3 * area)


class Outlined:
    """The measures of anything that has an outline."""

    if TYPE_CHECKING:  # A field in some subclasses, and derived in others.

        @property
        def outline(self) -> Array: ...

    @cached_property
    def area(self) -> float:
        return area_and_centre(self.outline)[0]

    @cached_property
    def centre(self) -> Array:
        return np.array(area_and_centre(self.outline)[1:])

    @cached_property
    def radius(self) -> float:
        return float(np.sqrt(np.square(self.outline - self.centre).sum(1).max()))
