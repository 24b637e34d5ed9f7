"""What the networks are shown: gray and height on a grid of 2 mm, with the kit and the loose parts cut out.

Pixels are (x, y), so a turn in an image is the same turn on the table.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from snugfit.errors import InputError
from snugfit.form2fit.presets import STRIDE, Preset
from snugfit.geometry.poses import Array, Pose, apply, invert, planar, yaw
from snugfit.geometry.raster import components, filled, grown
from snugfit.kitting.sources.bodies import LEAST_AREA
from snugfit.sensing.heightmap import Heightmap

HEIGHT_UNIT = 0.02  # Brings usual heights near 1.
TALLEST = 8.0  # In that unit.
PADDING = 0.012  # Of table kept around a heightmap.
NO_GRAY = 0.5
MOST_PIXELS = 1500**2
PLANE = [0, 1, 3]  # The rows and columns of a level motion in space that make it one in the plane.


@dataclass(frozen=True, eq=False)
class Sight:
    """The whole table."""

    image: Array  # (H, W, 2) float16: gray from 0 to 1, and height.
    standing: Array  # (H, W) what rises from the table.
    kit: Array  # (H, W) the kits, with their pockets and what is seated in them.
    T_frame_pixel: Pose  # Carries (x, y, height in metres) into the frame's coordinates. It scales x and y.
    subtract_background: bool

    @property
    def loose(self) -> Array:
        return self.standing & ~self.kit

    def mask(self, of_kit: bool) -> Array:
        return self.kit if of_kit else self.loose

    def cut(self, of_kit: bool) -> Array:
        """The image with the kits alone, or with the loose parts alone."""
        keep = self.mask(of_kit) if self.subtract_background else ~self.mask(not of_kit)
        return cv2.copyTo(self.image.view(np.uint16), keep.view(np.uint8)).view(np.float16).astype(np.float32)

    def to_pixels(self, points: Array) -> Array:
        return apply(np.linalg.inv(self.T_frame_pixel), points)[..., :2]

    def to_frame(self, pixels: Array) -> Array:
        """The points of the surface at (N, 2) pixels."""
        heights = at(self.image[..., 1], pixels).astype(np.float64) * HEIGHT_UNIT
        return apply(self.T_frame_pixel, np.column_stack([pixels, heights]))

    def pixel_motion(self, T_frame: Pose, about: Array) -> Pose:
        """The level part of a motion in the frame's coordinates, exact at the point `about`."""
        turn = yaw(np.linalg.inv(self.T_frame_pixel) @ T_frame @ self.T_frame_pixel)
        return turning(turn, self.to_pixels(about), self.to_pixels(apply(T_frame, about)))

    def motion(self, T_pixels: Pose) -> Pose:
        """A 3x3 motion of pixels as a level motion in the frame's coordinates."""
        T = np.eye(4)
        T[np.ix_(PLANE, PLANE)] = T_pixels
        return self.T_frame_pixel @ T @ np.linalg.inv(self.T_frame_pixel)


def make_sight(gray: Array, heights: Array, least: float, T_frame_pixel: Pose, preset: Preset) -> Sight:
    """With no kit marked yet. `gray` is from `relative_gray`, and whatever is lower than `least` is table."""
    standing = np.zeros(heights.shape, bool)
    for window, piece in components(heights > least, LEAST_AREA / preset.pixel**2):
        standing[window] |= piece
    image = np.dstack([gray, np.clip(heights / HEIGHT_UNIT, 0, TALLEST)]).astype(np.float16)
    return Sight(image, grown(standing, 1), np.zeros_like(standing), T_frame_pixel, preset.subtract_background)


def relative_gray(gray: Array, whole: Array) -> Array:
    """From 0 to 1 in any camera's units, with the usual shade of the `whole` image at a half."""
    gray = np.maximum(gray.astype(np.float32), 0)
    return gray / (gray + max(float(np.median(whole[::8, ::8])), 1e-6))


def look(view: Heightmap, preset: Preset) -> Sight:
    scale, origin = preset.pixel / view.cell, view.origin - PADDING
    size = np.ceil(np.array(view.heights.shape[::-1]) / scale + 2 * PADDING / preset.pixel).astype(int)
    if size.prod() > MOST_PIXELS:
        extent = " by ".join(f"{side * preset.pixel:.1f}" for side in size)
        raise InputError(
            f"the scene is {extent} m, too wide for the networks: give a workspace around the kit and parts"
        )
    T_pixel_cell = planar(PADDING / preset.pixel, PADDING / preset.pixel, 0) @ np.diag([1 / scale, 1 / scale, 1])
    heights = warp(cv2.GaussianBlur(view.heights, (0, 0), 0.3 * scale), T_pixel_cell, size)
    gray = np.full_like(heights, NO_GRAY)
    if (intensity := view.source.frame.intensity) is not None:
        xy = pixels_of(np.ones(heights.shape, bool)) * preset.pixel + origin
        seen_at = view.source.pixels(xy, heights.ravel() + view.bend_at(xy)).astype(np.float32)
        seen_at = seen_at.reshape(*heights.shape, 2)
        gray = cv2.remap(cv2.blur(intensity, (3, 3)), seen_at, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        gray = relative_gray(gray, intensity)
    T_table_pixel = np.diag([preset.pixel, preset.pixel, 1, 1])
    T_table_pixel[:2, 3] = origin
    return make_sight(gray, heights, view.least_step, view.T_frame_table @ T_table_pixel, preset)


def area_around(sight: Sight, seeds: Array) -> Array:
    """The standing things that enclose any of the (N, 2) pixels."""
    solid = filled(sight.standing)
    labels = cv2.connectedComponents(solid.view(np.uint8))[1]
    return solid & np.isin(labels, at(labels, seeds))


def spots(sight: Sight, pixels: Array) -> Array:
    """A mask of (N, 2) pixels."""
    mask, pixels = np.zeros(sight.kit.shape, bool), np.rint(pixels)
    x, y = pixels[inside(pixels, np.array(mask.shape[::-1]))].astype(int).T
    mask[y, x] = True
    return mask


def polygon_mask(sight: Sight, pixels: Array) -> Array:
    fixed = np.rint(pixels * 16).astype(np.int32)
    return cv2.fillPoly(np.zeros(sight.kit.shape, np.uint8), [fixed], (1,), shift=4).view(bool)


def pixels_of(mask: Array) -> Array:
    return np.argwhere(mask)[:, ::-1].astype(np.float64)


def at(image: Array, pixels: Array) -> Array:
    """The values nearest (N, 2) pixels."""
    x, y = np.clip(np.rint(pixels).astype(int), 0, np.array(image.shape[1::-1]) - 1).T
    return image[y, x]


def inside(pixels: Array, size: Array | int) -> Array:
    return ((pixels >= 0) & (pixels <= np.asarray(size) - 1)).all(-1)


def thinned(pixels: Array, most: int | None) -> Array:
    """At most `most` of them, evenly spread."""
    if most is None or len(pixels) <= most:
        return pixels
    return pixels[np.linspace(0, len(pixels) - 1, most + 2)[1:-1].round().astype(int)]


def warp(image: Array, T_new_old: Pose, size: Array | tuple[int, int]) -> Array:
    return cv2.warpAffine(image, T_new_old[:2], (int(size[0]), int(size[1])), flags=cv2.INTER_LINEAR)


def turning(angle: float, centre: Array, onto: Array) -> Pose:
    """The motion that turns about `centre` and carries it `onto` another place."""
    return planar(onto[0], onto[1], angle) @ planar(-centre[0], -centre[1], 0)


def window(content: Array, wanted: Array, T: Pose, preset: Preset) -> tuple[Pose, Array]:
    """`T`, shifted into the smallest image that shows the `wanted` pixels all that they can sense of the `content`.

    Shifts are multiples of the stride, so that pooling falls on the same pixels as in the whole image.
    """
    content, wanted = apply(T, content), apply(T, wanted)
    low = np.maximum(content.min(0) - preset.border, wanted.min(0) - preset.reach)
    high = np.minimum(content.max(0) + preset.border, wanted.max(0) + preset.reach)
    low = np.floor(low / STRIDE) * STRIDE
    return invert(planar(low[0], low[1], 0)) @ T, (np.ceil((high + 1 - low) / STRIDE) * STRIDE).astype(int)


def corners(mask: Array) -> Array:
    """Of the convex hull."""
    return cv2.convexHull(cv2.findNonZero(mask.view(np.uint8))).reshape(-1, 2).astype(np.float64)
