"""Drawing outlines and labels over the camera's own view."""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageDraw

from snugfit.geometry.poses import Array, apply, invert
from snugfit.geometry.raster import smooth_where
from snugfit.report.canvas import INK, Colour, font
from snugfit.sensing.frame import Frame

WIDTH = 1200

Label = tuple[Array, str, Colour]


def labelled(canvas: Array, labels: list[Label], scale: float = 1.0) -> Image.Image:
    picture, radius = Image.fromarray(canvas), round(15 * scale)
    pen = ImageDraw.Draw(picture)
    for (x, y), text, colour in labels:
        letters = font(round(scale * (22 if text.isdigit() else 16)))
        half = max(radius, pen.textlength(text, letters) / 2 + 7 * scale**2)
        pen.rounded_rectangle((x - half, y - radius, x + half, y + radius), radius, colour, INK, round(2 * scale))
        pen.text((x, y), text, INK, letters, "mm")
    return picture


def in_view(frame: Frame, point: Array) -> bool:
    """Whether a point in a plan's coordinates falls in the image."""
    own = point if frame.T_world_camera is None else apply(invert(frame.T_world_camera), point)
    x, y = frame.camera.project(own[None])[0]
    return bool(own[2] > 0 and 0 <= x < frame.camera.width and 0 <= y < frame.camera.height)


def draw_outline(canvas: Array, pixels: Array, colour: Colour, fill: float = 0.0) -> None:
    fixed = [np.rint(pixels * 16).astype(np.int32)]
    if fill:
        cv2.addWeighted(cv2.fillPoly(canvas.copy(), fixed, colour, shift=4), fill, canvas, 1 - fill, 0, canvas)
    cv2.polylines(canvas, fixed, True, colour, 2, cv2.LINE_AA, 4)


def backdrop(frame: Frame, outlines: list[Array]) -> tuple[Array, Callable[[Array], Array]]:
    """The view around the outlines, shaded by depth and intensity, and the way from plan coordinates onto it."""
    T_camera_plan = np.eye(4) if frame.T_world_camera is None else invert(frame.T_world_camera)
    low, high = np.zeros(2, int), np.array(frame.depth.shape[::-1])
    if outlines:
        pixels = frame.camera.project(apply(T_camera_plan, np.vstack(outlines)))
        pad = np.maximum(0.14 * np.ptp(pixels, axis=0).max(), (0.4 * high - np.ptp(pixels, axis=0)) / 2)
        low, high = np.maximum(pixels.min(0) - pad, 0).astype(int), np.minimum(pixels.max(0) + pad, high).astype(int)
    window, scale = np.s_[low[1] : high[1], low[0] : high[0]], WIDTH / max(high - low)
    depth = frame.depth[window]
    depth = smooth_where(depth, depth > 0, 1.0, 1e-9)  # Lone dropouts close, and shadows stay black.
    gray = np.where(depth > 0, _stretched(depth, depth > 0, flip=True), 0)
    if frame.intensity is not None:
        gray = 0.35 * gray + 0.65 * np.sqrt(_stretched(frame.intensity[window], np.ones(depth.shape, bool)))
    gray = cv2.resize((25 + 180 * gray).astype(np.uint8), None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)

    def project(points: Array) -> Array:
        return (frame.camera.project(apply(T_camera_plan, points)) - low + 0.5) * scale - 0.5

    canvas = cv2.copyMakeBorder(gray, 0, 0, 0, max(WIDTH - gray.shape[1], 0), cv2.BORDER_CONSTANT, value=250)
    return cv2.cvtColor(canvas, cv2.COLOR_GRAY2RGB), project


def _stretched(image: Array, known: Array, flip: bool = False) -> Array:
    low, high = np.quantile(image[known][::7], [0.01, 0.99]) if known.any() else (0, 1)
    share = np.clip((image - low) / max(high - low, 1e-9), 0, 1)
    return 1 - share if flip else share
