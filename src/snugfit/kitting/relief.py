"""A stretch of surface on a kit's own grid, so that frames taken at different kit poses can be compared."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from snugfit.geometry.poses import Array, Pose, apply
from snugfit.geometry.raster import Window, components, disc, filled, grown, pieces, quantile, shrunk, smooth_where
from snugfit.kitting.observation import Observation
from snugfit.sensing.heightmap import Grid
from snugfit.sensing.overhead import SEEN, UNDRAWN


@dataclass(frozen=True, eq=False)
class Relief(Grid):
    """In the kit's frame."""

    look: Array  # float32 log intensity, less that of the whole image; zeros if the frame had none.
    seen: Array

    @classmethod
    def of(
        cls, observation: Observation, T_table_kit: Pose, like: Grid, rise: float = 0.0, with_look: bool = True
    ) -> "Relief":
        """What is observed on a grid of a kit, whose pose is planar and which stands `rise` above the table."""
        where = T_table_kit, like.origin, like.heights.shape, like.cell
        heights = observation.redrawn(observation.heights, *where)
        state = observation.redrawn(observation.state, *where, cv2.INTER_NEAREST, UNDRAWN)
        look = np.zeros_like(heights)
        if with_look:
            look.ravel()[:] = observation.looks_at(
                apply(T_table_kit, like.xy(np.ones(look.shape, bool))), heights.ravel()
            )
        seen = (state == SEEN) | (state == UNDRAWN)  # What is not drawn is bare table.
        return cls(heights - np.float32(rise), like.origin, like.cell, observation.noise, observation.blur, look, seen)

    def crop(self, window: Window) -> "Relief":
        heights, look, seen = (grid[window].copy() for grid in (self.heights, self.look, self.seen))
        return replace(self, heights=heights, look=look, seen=seen, origin=self.corner_of(window))

    def window_of(self, part: "Relief") -> Window:
        """Where a crop of this relief lies in it."""
        x, y = np.rint(self.to_cells(part.origin)).astype(int).tolist()
        return np.s_[y : y + part.heights.shape[0], x : x + part.heights.shape[1]]

    def levelled(self, taught: "Relief", where: Array) -> "Relief":
        """Without the slow bend by which two frames of the same surface differ."""
        change = (self.heights - taught.heights)[::2, ::2]
        same = (where & self.seen & taught.seen)[::2, ::2] & (np.abs(change) < 0.001 + 1.2 * taught.least_step)
        bend = smooth_where(change, shrunk(same, 1.5), 0.01 / self.cell, 0.003).repeat(2, 0).repeat(2, 1)
        return replace(self, heights=self.heights - bend[: len(self.seen), : self.seen.shape[1]])


def risen(low: Relief, high: Relief) -> Array:
    """The cells of `high` that noise, wandering edges and moving shadows cannot have lifted above `low`."""
    near = disc((0.001 + 1.2 * max(low.blur, high.blur, low.noise, high.noise)) / low.cell)
    least = np.maximum(cv2.erode(high.heights, near) - low.heights, high.heights - cv2.dilate(low.heights, near))
    return grown(shrunk((least > 1.2 * max(low.least_step, high.least_step)) & high.seen, 1.5), 1.5)


def things_between(low: Relief, high: Relief, core: Array) -> list[tuple[Window, Array]]:
    """The cells of each thing that lies between two surfaces, given some that surely do; the surest first.

    Blur is linear, so a thing ends where the difference has fallen to half, even beside the wall of its pocket.
    """
    rise = cv2.medianBlur(high.heights - low.heights, 3)
    reach, least = (low.cell + 2 * max(low.blur, high.blur)) / low.cell, 0.6 * max(low.least_step, high.least_step)
    thick = (rise > least) & (high.seen | shrunk(grown(high.seen & (rise > least), 1.5), 2))
    skirt = 2 * rise < cv2.dilate(rise * thick, disc(reach))
    thick = grown(shrunk(thick & ~skirt, 1.5), 1.5) | shrunk(thick, 1.5 * reach)
    found = [
        (window, filled(mask))
        for window, mask in components(thick, 4, int(0.01 / low.cell))
        if (mask & core[window]).any()
    ]
    return sorted(found, key=lambda thing: -np.count_nonzero(thing[1] & core[thing[0]]))


def parted(low: Relief, high: Relief, mask: Array) -> Array:
    """Without the saddles by which blur joins neighbours across a thin wall. A longer thin link is a part's own."""
    rise = cv2.medianBlur(high.heights - low.heights, 5)
    reach = (0.002 + 4 * max(low.blur, high.blur)) / low.cell
    for level in np.arange(low.least_step, quantile(rise[mask], 0.9) / 2, low.least_step / 2):
        things = pieces(grown(shrunk(mask & (rise > level), 1.5), 1.5), (3 * reach) ** 2 / 4)
        tops = {index: quantile(rise[thing], 0.9) for index, thing in enumerate(things)}
        cores = [things[index] & (2 * rise > top) for index, top in tops.items() if top > 2 * level]
        if len(cores) > 1 and len(pieces(grown(np.any(cores, axis=0), reach), 1)) < len(cores):
            return np.any([filled(parted(low, high, thing)) for thing in things], axis=0)
    return mask
