"""Silhouettes painted on a level face, as on a shadow board. They are filled like pockets."""

import cv2
import numpy as np

from snugfit.geometry.raster import components, filled, grown, quantile, shrunk
from snugfit.kitting.edges import Edges, find_steps, spacing_of
from snugfit.kitting.sources.bodies import LEAST_AREA, Body, Face
from snugfit.kitting.sources.hollows import LEAST_WIDTH, Hollow
from snugfit.sensing.heightmap import Grid

CONTRAST = 0.25  # Paint differs from the board by at least this share of the lighter of the two.
UNIT = 0.01  # The depth of the pocket that a full contrast stands for, when its edges are sought.
SOFTEST = 0.005  # Of a painted edge.
PRECISION = 0.3  # Of a painted edge, in pixels.


def find_marks(body: Body, face: Face) -> tuple[list[Hollow], Edges]:
    grid = body.grid
    level = (np.abs(face.rise) < grid.least_step) & face.extent & grid.seen
    gray = grid.face(face.level)
    shades = cv2.blur(gray, (3, 3))
    # The board's own shade is the one along its border: silhouettes may cover most of the rest.
    border = level & ~shrunk(face.extent, 0.006 / grid.cell)
    if not border.any():
        return [], Edges.joined([])
    board = quantile(shades[border], 0.5) + 1e-6
    contrast = np.abs(shades - board) / np.maximum(shades, board)
    painted = face.extent & (face.rise < grid.least_step) & (contrast > CONTRAST)
    radius = LEAST_WIDTH / 2 / grid.cell
    marks, walls = [], []
    for window, mask in components(painted, LEAST_AREA / grid.cell**2, 8):
        core = shrunk(mask, radius) & level[window]
        around = grown(mask, 2.5) & ~filled(mask) & level[window] & ~painted[window]
        if (
            core.sum() < 4
            or abs(quantile(face.rise[window][mask], 0.5)) > 0.9 * grid.least_step
            or not around.any()
            or (mask & level[window]).sum() < 0.7 * mask.sum()
        ):
            continue
        patch, paint = grid.crop(window), quantile(gray[window][core], 0.5)
        # Something that sits flush has a gap around it, where paint has none.
        edge = grown(mask, 1.5) & ~shrunk(mask, 1.5)
        if np.mean((face.rise[window][edge] < -grid.least_step) | ~patch.seen[edge]) > 0.15:
            continue
        share = np.clip((gray[window] - board) / np.float32(paint - board), 0, 1.2)
        steps = find_steps(Grid(-UNIT * share, patch.origin, grid.cell, 0.0, 0.0), grown(mask, 2), 0.5 * UNIT)
        if (
            np.sum(steps.run < SOFTEST + 4 * grid.views[0].heightmap.cell) * spacing_of(grid)
            < 0.12 * edge.sum() * grid.cell
        ):
            continue  # A shadow, or uneven light.
        sigma = PRECISION * min(view.heightmap.cell for view in grid.views)
        walls.append(Edges.of(steps.xy, steps.normals, face.level, face.level, sigma))
        marks.append(Hollow.of(patch, mask, face.level, face.level))
    return marks, Edges.joined(walls)
