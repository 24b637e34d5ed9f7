"""A stretch of surface on a kit's own grid, so that frames taken at different kit poses can be compared."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from snugfit.geometry.poses import Array, Pose, apply, invert
from snugfit.geometry.raster import Window, sample
from snugfit.sensing.heightmap import Grid, Heightmap
from snugfit.sensing.overhead import OUTSIDE


@dataclass(frozen=True, eq=False)
class Relief(Grid):
    """In the kit's frame."""

    look: Array  # float32 log intensity, less that of the whole image; zeros if the frame had none.
    seen: Array

    def crop(self, window: Window) -> "Relief":
        heights, look, seen = (grid[window].copy() for grid in (self.heights, self.look, self.seen))
        return replace(self, heights=heights, look=look, seen=seen, origin=self.corner_of(window))

    def window_of(self, part: "Relief") -> Window:
        """Where a crop of this relief lies in it."""
        x, y = np.rint(self.to_cells(part.origin)).astype(int).tolist()
        return np.s_[y : y + part.heights.shape[0], x : x + part.heights.shape[1]]


def relief_of(view: Heightmap, T_table_kit: Pose, origin: Array, shape: tuple[int, ...], cell: float) -> Relief:
    """What the view shows on a grid of the kit, whose pose is planar."""
    heights = warped(view.heights, view, T_table_kit, origin, shape, cell)
    state = warped(view.state, view, T_table_kit, origin, shape, cell, cv2.INTER_NEAREST)
    xy = apply(T_table_kit, np.indices(shape)[::-1].reshape(2, -1).T * cell + origin)
    look, gaps = (values.reshape(shape) for values in looks_at(view, xy, heights.ravel()))
    # The bare table is left out of heightmaps, so the depth image itself says whether it shows.
    bare = (heights < view.least_step) & (np.abs(gaps) < 2 * view.least_step) & (state != OUTSIDE)
    seen = warped(view.seen.view(np.uint8), view, T_table_kit, origin, shape, cell, cv2.INTER_NEAREST).view(bool)
    return Relief(heights, origin, cell, view.noise, view.blur, look, seen | bare)


def warped(
    image: Array, grid: Grid, T_grid_new: Pose, origin: Array, shape: tuple[int, ...], cell: float,
    how: int = cv2.INTER_LINEAR,
) -> Array:  # fmt: skip
    """An image on `grid`, redrawn on another grid; zero beyond its border."""
    corner = grid.to_cells(apply(T_grid_new, origin))
    affine = np.column_stack([T_grid_new[:2, :2] * cell / grid.cell, corner])
    return cv2.warpAffine(image, affine, shape[::-1], flags=how | cv2.WARP_INVERSE_MAP)


def looks_at(view: Heightmap, xy: Array, z: Array) -> tuple[Array, Array]:
    """For places on the surface: the look, and how far beyond each the depth image lies."""
    frame, T_camera_table = view.source.frame, invert(view.source.table.T_table_camera)
    points = apply(T_camera_table, np.column_stack([xy, z]))
    pixels = frame.camera.project(points)
    gaps = sample(frame.depth, pixels) - points[:, 2]
    if frame.intensity is None:
        return np.zeros(len(xy), np.float32), gaps
    usual = max(float(frame.intensity[::16, ::16].mean()), 1e-30)
    # The offset keeps the noise of black surfaces from reading as print.
    return np.log(np.maximum(sample(view.source.gray, pixels) / usual, 0) + 0.1).astype(np.float32), gaps
