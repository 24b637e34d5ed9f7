"""A table to put boards and parts on, kept as fine grids of height and shade."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from snugfit.geometry.poses import Array, Pose, apply, planar
from snugfit.geometry.raster import Window
from snugfit.synthetic import shapes
from snugfit.synthetic.shapes import Shape

CELL = 0.0002


@dataclass(eq=False)
class Bench:
    """The world's origin is the middle of the table. Poses are planar, 3x3."""

    size: tuple[float, float] = (0.7, 0.5)
    heights: Array = field(init=False)
    shades: Array = field(init=False)

    def __post_init__(self) -> None:
        self.heights = np.zeros((round(self.size[1] / CELL), round(self.size[0] / CELL)), np.float32)
        self.shades = np.full_like(self.heights, 0.3)

    @property
    def origin(self) -> Array:
        return -np.array(self.size) / 2

    def add(self, shape: Shape, T_world_shape: Pose, base: float = 0.0, shade: float = 0.75) -> None:
        """Stand a part, or a board, on a surface at height `base`."""
        window, inside = self._cells(shape, T_world_shape, 0.0)
        self.heights[window][inside], self.shades[window][inside] = base + shape.height, shade
        if shape.printed:
            for mark, x, y in ((shapes.rectangle(0.016, 0.004), 0, 0.006), (shapes.polygon(3, 0.005), 0.005, -0.005)):
                self.paint(mark, T_world_shape @ planar(x, y, 0), 0.0, shade / 3)

    def carve(self, shape: Shape, T_world_shape: Pose, clearance: float, floor: float) -> None:
        window, inside = self._cells(shape, T_world_shape, clearance)
        self.heights[window][inside] = np.minimum(self.heights[window][inside], floor)

    def paint(self, shape: Shape, T_world_shape: Pose, margin: float, shade: float) -> None:
        window, inside = self._cells(shape, T_world_shape, margin)
        self.shades[window][inside] = shade

    def rest_height(self, shape: Shape, T_world_shape: Pose) -> float:
        """Where the underside of a part stops when it is let down without sliding."""
        window, inside = self._cells(shape, T_world_shape, 0.0)
        return float(self.heights[window][inside].max())

    def _cells(self, shape: Shape, T_world_shape: Pose, margin: float) -> tuple[Window, Array]:
        corners = (apply(T_world_shape, shape.corners) - self.origin) / CELL
        low = np.maximum(corners.min(0) - margin / CELL - 2, 0).astype(int)
        high = np.minimum(corners.max(0) + margin / CELL + 3, self.heights.shape[::-1]).astype(int)
        outside = np.ones((high - low)[::-1], np.uint8)
        cv2.fillPoly(outside, [np.rint((corners - low) * 16).astype(np.int32)], (0,), shift=4)
        inside = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= margin / CELL
        return np.s_[low[1] : high[1], low[0] : high[0]], inside


def demo_bench() -> Bench:
    """A board of five pockets, their parts (two of them touching), and a mirror image that fits nowhere."""
    bench, T_world_board = Bench(), planar(0.13, 0, 0.15)
    bench.add(shapes.rectangle(0.25, 0.19, 0.014), T_world_board, shade=0.5)
    layout = [
        (shapes.ell(0.036), (-0.075, 0.042, 0.0), (-0.25, 0.09, 2.0)),
        (shapes.arrow(0.034), (0.005, 0.045, 0.0), (-0.13, 0.125, -1.0)),
        (shapes.polygon(6, 0.026), (0.08, 0.042, 0.0), (-0.162, 0.012, 0.0)),
        (shapes.tee(0.036), (-0.05, -0.042, 0.0), (-0.24, -0.09, 0.9)),
        (shapes.polygon(4, 0.03, 0.015), (0.05, -0.042, 0.0), (-0.111, 0.012, 0.6)),
    ]
    for shape, seat, lying in layout:
        bench.carve(shape, T_world_board @ planar(*seat), 0.0015, 0.005)
        bench.add(shape, planar(*lying))
    bench.add(shapes.ell(0.036).mirrored(), planar(-0.11, -0.11, 0.4))
    return bench
