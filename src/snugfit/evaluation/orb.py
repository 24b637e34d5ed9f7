"""ORB-PE, the baseline of the Form2Fit supplement: find the likest training image, and carry its true motion over.

The supplement matches the part alone. Kits move here, so the kit is matched in the same way.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from snugfit.form2fit.images import spots
from snugfit.form2fit.labels import Example
from snugfit.geometry.poses import Array, Pose, planar
from snugfit.geometry.raster import grown

PATCH = 31
TRIALS = 500
INLIER = 2.0  # Pixels.


class Features(NamedTuple):
    places: Array  # Complex: x + iy.
    descriptors: Array


class OrbPose:
    def __init__(self, training: Sequence[Example]) -> None:
        # Heightmaps have one scale, and far less contrast than photographs.
        self._orb = cv2.ORB_create(200, nlevels=1, edgeThreshold=PATCH // 2, patchSize=PATCH, fastThreshold=5)
        self._matcher = cv2.BFMatcher(cv2.NORM_HAMMING)
        described = [(self._describe(example), example.removed[-1].T_seat_part) for example in training]
        self._known = [(features, T) for features, T in described if features]

    def estimate(self, example: Example) -> Pose | None:
        """The motion of pixels that seats the part last removed, or None if too few features were found."""
        if not (query := self._describe(example)) or not self._known:
            return None

        def pairs(known: list[Features]) -> list[Array]:
            found = (self._matcher.match(a.descriptors, b.descriptors) for a, b in zip(query, known, strict=True))
            return [np.array([(m.trainIdx, m.distance) for m in matches], int) for matches in found]

        known, T_train = min(self._known, key=lambda entry: sum(rows[:, 1].mean() for rows in pairs(entry[0])))
        on_part, on_kit = (rows[:, 0] for rows in pairs(known))
        T_part = rigid_by_ransac(query[0].places, known[0].places[on_part])
        return rigid_by_ransac(known[1].places[on_kit], query[1].places) @ T_train @ T_part

    def _describe(self, example: Example) -> list[Features]:
        """Of the part, then of the kit; nothing unless both have some."""
        sight, described = example.sight, []
        for mask in (grown(spots(sight, example.removed[-1].pixels), 2), sight.kit):
            gray = (255 * sight.image[..., 0].astype(np.float32) * mask).astype(np.uint8)
            points, descriptors = self._orb.detectAndCompute(np.pad(gray, PATCH), None)
            if len(points) < 2:
                return []
            xy = np.array([point.pt for point in points]) - PATCH
            described.append(Features(xy @ [1, 1j], descriptors))
        return described


def rigid_by_ransac(source: Array, target: Array) -> Pose:
    """The planar motion that carries most of the complex `source` points onto their `target`s."""
    first, second = np.random.default_rng(0).integers(len(source), size=(2, TRIALS))
    turns = np.exp(1j * np.angle((target[first] - target[second]) * (source[first] - source[second]).conj()))
    misses = np.abs((source - source[first, None]) * turns[:, None] + target[first, None] - target)
    agree = misses[np.minimum(misses, INLIER).sum(1).argmin()] < INLIER
    source, target = source[agree], target[agree]
    angle = float(np.angle(((target - target.mean()) * (source - source.mean()).conj()).sum()))
    shift = target.mean() - source.mean() * np.exp(1j * angle)
    return planar(shift.real, shift.imag, angle)
