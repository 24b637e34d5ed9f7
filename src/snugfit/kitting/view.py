"""One frame among several: its heightmap, how that lies on the common table, and how it errs at edges."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from snugfit.geometry.outline import loop_normals, smooth_loop
from snugfit.geometry.poses import Array, Pose, apply
from snugfit.geometry.raster import quantile
from snugfit.sensing.heightmap import Heightmap

WANDER_SCALE = 3.0  # Cells. Real outlines are smooth at this scale for most of their length, and cameras' are not.


@dataclass(frozen=True, eq=False)
class View:
    heightmap: Heightmap
    loops: list[Array]  # Its longest edges, in cells, at half their height.
    wander: float  # One sigma of how ragged its edges are.
    T_view_table: Pose = field(default_factory=lambda: np.eye(3))  # From the common table's frame to its own.
    rise: float = 0.0  # Of its own table over the common one.
    slip: Array = field(default_factory=lambda: np.zeros(2))  # Pixels from the depth image to the intensity image.
    sigma: float = 0.0  # Of its place on the common table.

    @classmethod
    def of(cls, heightmap: Heightmap) -> "View":
        loops = _loops(heightmap)
        return cls(heightmap, loops, _wander(loops) * heightmap.cell)

    def pixels(self, xy: Array, z: Array | float) -> Array:
        """Where places on the common table appear in the intensity image."""
        return self.heightmap.source.pixels(apply(self.T_view_table, xy), z - self.rise) + self.slip


def _loops(grid: Heightmap) -> list[Array]:
    reach = 2 * int(2 * grid.blur / grid.cell + 2) + 1
    tops = cv2.dilate(grid.heights, np.ones((reach, reach), np.uint8))
    high = (grid.heights + grid.heights > tops) & (tops > 2 * grid.least_step)
    contours = sorted(cv2.findContours(high.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0], key=len)[-12:]
    return [smooth_loop(each[::-1, 0].astype(np.float64), 1.0) for each in contours if len(each) > 15 * WANDER_SCALE]


def _wander(loops: list[Array]) -> float:
    """A stereo camera is quiet on planes and ragged at edges, so this cannot be told from its noise."""
    offsets = [np.zeros(1)]
    for loop in loops:
        once = smooth_loop(loop, WANDER_SCALE)
        # Smoothing twice tells how far smoothing once cuts a real curve.
        offsets.append(((loop - 2 * once + smooth_loop(once, WANDER_SCALE)) * loop_normals(once, 2)).sum(1))
    return 1.48 * quantile(np.abs(np.concatenate(offsets)), 0.5)
