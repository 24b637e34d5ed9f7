"""Active stereo with no model of its errors: projected dots, two infrared images, and a matcher."""

import cv2
import numpy as np

from snugfit.geometry.poses import Array
from snugfit.geometry.raster import smooth_where

Rng = np.random.Generator


def dots(size: tuple[int, ...], rng: Rng) -> Array:
    """A projector's pattern, with a mean of 1."""
    pattern = cv2.GaussianBlur(
        (rng.random(size) < rng.uniform(0.03, 0.15)).astype(np.float32), (0, 0), rng.uniform(0.6, 1.2)
    )
    return pattern / pattern.mean()


def infrared(pattern: Array, shifts: Array, shades: Array, lit: Array, rng: Rng) -> Array:
    """What a lens sees of the pattern. `shifts` lead from its own columns to the projector's."""
    rows, columns = np.indices(shifts.shape, np.float32)
    cast = cv2.remap(pattern, columns - shifts.astype(np.float32), rows, cv2.INTER_CUBIC, None, cv2.BORDER_WRAP)
    light = np.maximum(cv2.GaussianBlur(90 * shades**0.6 * (0.3 + cast * lit), (0, 0), 0.55), 0)
    return light + rng.standard_normal(shifts.shape, np.float32) * np.sqrt(1.5 + 0.08 * light)


def match(left: Array, right: Array, expected: tuple[float, float], window: int, rng: Rng) -> Array:
    """How far left each pixel lies in the right image, searched for about the `expected` range; NaN if nowhere."""
    least = int(expected[0]) - 4
    count = 16 * (int(expected[1] - least) // 16 + 1)
    border = abs(least) + count  # The matcher leaves this much of its images out.
    images = [np.pad(cv2.convertScaleAbs(image), ((0, 0), (border, border))) for image in (left, right)]
    stiffness = int(rng.uniform(3, 12) * window**2)
    matcher = cv2.StereoSGBM.create(
        least, count, window, stiffness, int(rng.uniform(3, 6) * stiffness), int(rng.integers(1, 3)),
        int(rng.integers(25, 64)), int(rng.integers(4, 16)), 50, 2,
    )  # fmt: skip
    shift = matcher.compute(*images)[:, border:-border].astype(np.float32) / 16
    found = shift >= least
    found[:, : max(int(expected[1]), 0) + window] = found[:, min(least, 0) - window :] = False
    polish = rng.uniform(0.3, 0.6) * window, float(rng.choice([0.15, 0.6, 0.6]))
    return np.where(found, _polished(left, right, shift, found, *polish), np.nan)


def _polished(left: Array, right: Array, shift: Array, found: Array, reach: float, most: float) -> Array:
    """Matchers cling to whole pixels, so each shift is refined by up to `most`, from the gradient around it."""
    rows, columns = np.indices(left.shape, np.float32)
    left, right = (image - cv2.GaussianBlur(image, (0, 0), 2) for image in (left, right))
    slope, finer = cv2.Sobel(left, cv2.CV_32F, 1, 0, ksize=1, scale=0.5), shift
    weight = smooth_where(slope * slope, found, reach) + 1e-3
    for _ in range(2):
        miss = cv2.remap(right, columns - finer, rows, cv2.INTER_CUBIC) - left
        finer = np.clip(smooth_where(slope * (slope * finer + miss), found, reach) / weight, shift - most, shift + most)
    return finer
