"""Clouds drawn as shaded dots, before and after they are laid together."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from snugfit.geometry.poses import Array, Pose, apply, frame_about
from snugfit.registration.prepare import scattered, without_strays
from snugfit.registration.results import Registration
from snugfit.report.canvas import AMBER, INK, SERIES, Colour, captioned, font
from snugfit.sensing.scan import Scan

SIDE = 400
MOST_POINTS = 20_000


def shown_points(scan: Scan, most: int = MOST_POINTS) -> Array:
    points = without_strays(scan, "scan")
    return points[scattered(len(points), most)]


def draw_registration(source: Scan, target: Scan, result: Registration) -> Image.Image:
    ours, theirs = shown_points(source), shown_points(target)
    moved, view = apply(result.T_target_source, ours), view_of(theirs, target.viewpoint)
    panels = {
        "Before": ([ours, theirs], view),
        "After": ([moved, theirs], view),
        "After, from the side": ([moved, theirs], view[:, [2, 1, 0]] * [-1, 1, 1]),
    }
    colours = [AMBER, SERIES[0]]
    return captioned(
        panel_row(panels, colours), f"{result.verdict}: {result.reason}", [(AMBER, "source"), (SERIES[0], "target")]
    )


def draw_fusion(scans: list[Scan], poses: list[Pose | None]) -> Image.Image:
    placed = [(scan, T) for scan, T in zip(scans, poses, strict=True) if T is not None]
    clouds = [apply(T, shown_points(scan, 4 * MOST_POINTS // len(placed))) for scan, T in placed]
    view = view_of(np.vstack(clouds), placed[0][0].viewpoint)
    turned = {"Front": view, "Side": view[:, [2, 1, 0]] * [-1, 1, 1], "Back": view * [-1, 1, -1]}
    picture = panel_row({name: (clouds, axes) for name, axes in turned.items()}, [AMBER, *SERIES] * len(clouds))
    return captioned(picture, f"{len(placed)} of {len(scans)} views placed, one colour each", [])


def view_of(points: Array, viewpoint: Array | None) -> Array:
    """Columns right, down and away: as the sensor saw it, or else at its broadest."""
    axes = np.linalg.eigh(np.cov(points.T))[1]
    away = axes[:, 0] if viewpoint is None else points.mean(0) - viewpoint + 1e-12
    return frame_about(away / np.linalg.norm(away), axes[:, 2] if viewpoint is None else np.array([1.0, 0, 0]))


def panel_row(panels: dict[str, tuple[list[Array], Array]], colours: list[Colour]) -> Image.Image:
    picture = Image.fromarray(np.hstack([_dots(clouds, view, colours) for clouds, view in panels.values()]))
    for index, name in enumerate(panels):
        ImageDraw.Draw(picture).text((index * SIDE + 14, 8), name, (235, 235, 235), font(18))
    return picture


def _dots(clouds: list[Array], view: Array, colours: list[Colour]) -> Array:
    points = np.vstack(clouds) @ view
    tints = np.repeat(colours[: len(clouds)], [len(cloud) for cloud in clouds], axis=0)
    low, span = points.min(0), np.ptp(points, axis=0) + 1e-30
    pixels = ((points - low - span / 2)[:, :2] * 0.86 * SIDE / span[:2].max() + SIDE / 2 + [0, 10]).astype(int)
    tints = tints * (1.05 - 0.7 * (points[:, 2:] - low[2]) / span[2]).clip(0, 1)
    image, order = np.zeros((SIDE, SIDE, 3), np.uint8), np.argsort(-points[:, 2])
    image[pixels[order, 1], pixels[order, 0]] = tints[order]
    image = np.where(image.any(-1, keepdims=True), image, cv2.dilate(image, np.ones((2, 2), np.uint8)))
    return np.where(image.any(-1, keepdims=True), image, np.array(INK, np.uint8))
