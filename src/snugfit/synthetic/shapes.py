"""Flat parts, as outlines about their centres with a height."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from snugfit.geometry.poses import Array

_ELL = [(-1, -1), (1, -1), (1, -0.25), (-0.2, -0.25), (-0.2, 0.6), (-1, 0.6)]
_TEE = [(-1, 0.15), (-0.35, 0.15), (-0.35, -1), (0.35, -1), (0.35, 0.15), (1, 0.15), (1, 0.8), (-1, 0.8)]
_ARROW = [(-1, -0.35), (0.1, -0.35), (0.1, -0.85), (1.1, 0), (0.1, 0.85), (0.1, 0.35), (-1, 0.35)]


@dataclass(frozen=True, eq=False)
class Shape:
    corners: Array  # (N, 2)
    height: float
    printed: bool = False  # It carries a dark mark that no turn maps onto itself.

    @property
    def area(self) -> shapely.Polygon:
        return shapely.Polygon(self.corners)

    def scaled(self, factor: float) -> "Shape":
        return replace(self, corners=self.corners * factor)

    def mirrored(self) -> "Shape":
        return replace(self, corners=self.corners[::-1] * [-1, 1])


def _sized(corners: Array, radius: float, height: float) -> Shape:
    centred = corners - (corners.min(0) + corners.max(0)) / 2
    return Shape(centred * radius / np.linalg.norm(centred, axis=1).max(), height)


def polygon(sides: int, radius: float, height: float = 0.012) -> Shape:
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return Shape(radius * np.column_stack([np.cos(angles), np.sin(angles)]), height)


def rectangle(length: float, width: float, height: float = 0.012) -> Shape:
    return Shape(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * [length / 2, width / 2], height)


def ell(radius: float, height: float = 0.012) -> Shape:
    return _sized(np.array(_ELL), radius, height)


def tee(radius: float, height: float = 0.012) -> Shape:
    return _sized(np.array(_TEE), radius, height)


def arrow(radius: float, height: float = 0.012) -> Shape:
    return _sized(np.array(_ARROW), radius, height)


def pebble(rng: np.random.Generator, radius: float, height: float = 0.012) -> Shape:
    """A smooth outline with five lobes of random reach."""
    angles = np.arange(90) * 2 * np.pi / 90
    closeness = np.exp(4 * np.cos(angles[:, None] - (np.arange(5) + rng.uniform(-0.3, 0.3, 5)) * 2 * np.pi / 5))
    reach = closeness @ rng.permutation([0.45, 0.55, 0.75, 0.9, 1.0]) / closeness.sum(1)
    return _sized(reach[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), radius, height)
