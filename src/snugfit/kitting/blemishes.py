"""What a fit of a whole part overlooks: a thing that lies on it or on the kit, a hole in it, or a piece broken off.

Parts slide in their pockets, shadows move and cameras fray edges, so no two frames of a kit are alike. A small
convolutional network reads the taught kit beside the seen one. benchmarks/train_blemishes.py fits it to rendered pairs.
"""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from snugfit.geometry.outline import loop_normals
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import disc, grown, pieces, sample
from snugfit.kitting.contents import Content, Found, State
from snugfit.kitting.locating import Sighting
from snugfit.kitting.networks import STRIDE, run_network
from snugfit.kitting.observation import Observation
from snugfit.kitting.recipe import Recipe, Seat
from snugfit.kitting.relief import Relief
from snugfit.sensing.heightmap import Grid

NETWORK = Path(__file__).with_name("blemishes.onnx")
CELL = 0.0012
CHANNELS = 15
MARGIN = 0.012
FOREIGN, DAMAGED = 1.0, 2.5  # Log odds, as a mean over three by three cells.
RECEDED = 0.15  # Parts that have only slid stay below about half of this.
PLAY = 0.003  # Of a part in its pocket.


def examined(recipe: Recipe, found: Found, observation: Observation) -> tuple[list[Content], list[Array]]:
    """The contents, with each seated part looked over; and (3,) places in the kit's frame where foreign things lie."""
    kit, contents, images, grid = recipe.kit, list(found.contents), *features(recipe, found.sighting, observation)
    on_kit = np.eye(3), kit.origin, kit.heights.shape, kit.cell
    means = (cv2.blur(each, (3, 3)) for each in run_network(NETWORK, images))
    odds = np.array([grid.redrawn(each, *on_kit, beyond=-99) for each in means])
    for seat, content in zip(recipe.slots, found.contents, strict=True):
        if not content.done:  # What is wrong there has been said.
            odds[:, *kit.window_of(seat.filled)][:, grown(seat.mask, 2 * PLAY / kit.cell)] = -99
    between = (odds[0] > FOREIGN) & recipe.extent
    for index, (seat, content) in enumerate(zip(recipe.slots, found.contents, strict=True)):
        window = kit.window_of(seat.filled)
        if content.state == "seated" and (fault := _fault(seat, *odds[:, *window])):
            contents[index] = replace(content, state=fault[0], reason=fault[1])
            between[window] &= ~grown(seat.mask, 2 * PLAY / kit.cell)
    places = np.reshape([kit.xy(thing).mean(0) for thing in pieces(grown(between, PLAY / kit.cell), 1)], (-1, 2))
    return contents, list(np.column_stack([places, grid.heights_at(places)]))


def _fault(seat: Seat, things: Array, holes: Array, receded: Array) -> tuple[State, str] | None:
    if things[seat.mask].max() > FOREIGN:
        return "foreign", "something lies on it"
    if holes[grown(seat.mask, PLAY / seat.filled.cell)].max() > DAMAGED:
        return "damaged", "it has a hole, or a piece is broken off"
    return ("wrong part", "it is smaller than the taught part") if _receded(seat, receded) > RECEDED else None


def _receded(seat: Seat, odds: Array) -> float:
    """How far all round a part's edge has drawn back, from 0 to 1. One that has only slid does so on one side."""
    normals = loop_normals(np.ascontiguousarray(seat.outline[:, :2]), 2)
    near = sample(cv2.dilate(odds, disc(PLAY / seat.filled.cell)), seat.filled.to_cells(seat.outline[:, :2]))
    chances = 0.5 + 0.5 * np.tanh(near / 2)
    return float(chances.mean() - np.linalg.norm(chances @ normals) / len(normals))


def features(recipe: Recipe, sighting: Sighting, observation: Observation) -> tuple[Array, Grid]:
    """(CHANNELS, rows, columns), and their grid in the kit's frame, with the heights that are seen."""
    taught, thickness, extent = _as_taught(recipe)
    with_look = recipe.has_intensity and observation.has_intensity
    now = Relief.of(observation, sighting.T_table_kit, taught, sighting.rise, with_look).levelled(taught, extent)
    images = np.zeros((CHANNELS, *extent.shape), np.float32)
    images[0], images[1] = np.arcsinh((now.heights - taught.heights) / 0.0015) / 2, np.arcsinh(thickness / 0.004) / 2
    for first, relief in ((2, taught), (5, now)):
        images[first] = np.arcsinh((relief.heights - cv2.blur(relief.heights, (11, 11))) / 0.0015) / 2
        images[first + 1] = ~relief.seen
        images[first + 2] = np.arcsinh((relief.look - cv2.blur(relief.look, (15, 15))) / 0.06) / 2 * with_look
    change = (now.look - taught.look) * with_look
    images[8], images[9], images[10] = extent, thickness > 0, np.arcsinh((change - np.median(change[extent])) / 0.1) / 2
    errors = [max(now.noise, taught.noise), max(now.blur, taught.blur), observation.smear / 4, 0.001 * with_look]
    images[11:] = np.array(errors)[:, None, None] / 0.001
    return images, now


@lru_cache(8)
def _as_taught(recipe: Recipe) -> tuple[Relief, Array, Array]:
    """On the network's grid: the kit with all of its parts, their thickness, and the kit's extent."""
    kit = recipe.kit
    heights, look, seen, parts = kit.heights.copy(), kit.look.copy(), kit.seen.copy(), np.zeros_like(kit.seen)
    for seat in recipe.slots:
        window, filled = kit.window_of(seat.filled), seat.filled  # The order of filling leads back to the first frame.
        heights[window], look[window], seen[window] = filled.heights, filled.look, filled.seen
        parts[window] |= seat.mask
    xy = kit.xy(recipe.extent)
    origin, size = xy.min(0) - MARGIN, np.ptp(xy, axis=0)[::-1] + 2 * MARGIN
    shape = tuple(STRIDE * (1 + (size / CELL / STRIDE).astype(int)))
    heights, look, seen, thickness, extent = (
        kit.redrawn(image.astype(np.float32), np.eye(3), origin, shape, CELL)
        for image in (heights, look, seen, np.maximum(heights - kit.heights, 0.001) * parts, recipe.extent)
    )
    return Relief(heights, origin, CELL, kit.noise, kit.blur, look, seen > 0.5), thickness, extent > 0.5
