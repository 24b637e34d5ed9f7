"""Measuring the edges of parts and pockets in a heightmap, with a doubt for each point.

Cameras err at edges in three ways, each modelled here so that no match has to be loosened for it:
they blur a step, which leaves its half height in place; they smear the rims of dark pockets into long ramps;
and they lose the far side of a rounded part where it turns away into shadow.
"""

import cv2
import numpy as np
from scipy.ndimage import median_filter

from snugfit.geometry.jit import inline, kernel
from snugfit.geometry.outline import Outline, loop_normals, smooth_loop
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import bilinear, grown, sample
from snugfit.sensing.heightmap import Heightmap
from snugfit.sensing.overhead import UNSEEN

PROBE = 0.5  # Cells between the samples taken across an edge.
CONTRAST = 0.13  # The change in intensity, as a share, that counts as an edge.
HIDDEN = 0.01  # The doubt of an edge that a neighbour touches.
ROLL = 0.3  # The share of a predicted roll-off that is taken as certain.
STRIP = 0.25  # The share of its hidden strip that a part tends to fill.
MOST_ROLL = 0.004  # How far a rounded side is ever continued into shadow.


def edge_noise(view: Heightmap, sharpened: bool = False) -> float:
    """One sigma of the gap between two measured edges. Cameras that are noisy in depth wander at edges too."""
    return float(np.hypot(0.28 * view.cell, (0.85 if sharpened else 1.05) * view.noise))


def trace_part(
    view: Heightmap, mask: Array, top: float | None, neighbours: Array | None = None
) -> tuple[Outline, float]:
    """The footprint of the part under `mask`, and the noise of its gap to a rim.

    `top` is its height if its top is one level face. `neighbours` are cells of parts that touch it.
    """
    relief = view.heights if neighbours is None else np.where(neighbours, np.float32(0), view.heights)
    edge, normals, ramp = _trace(view, relief, mask)
    outward, doubt, reach, sharpened = 0.5 * ramp[:, 0], 0.5 * ramp[:, 0], np.zeros(len(edge)), False
    if neighbours is not None:
        doubt = doubt + HIDDEN / view.cell * sample(grown(neighbours, 2 + view.blur / view.cell), edge)
    if top is None:
        # Only a flat top is known to end where it was last seen. Other shapes may go on in the strip they hide.
        roll = smooth_loop(_roll_off(relief, view.state, edge, normals, view.blur / view.cell, view.cell), 2.5)[:, 0]
        away = (view.to_table(edge) * loop_normals(edge, 6)).sum(1) / view.camera_height
        strip = sample(relief, edge - normals * (2 + 2 * view.blur / view.cell)) * np.maximum(away + 0.05, 0)
        outward = outward + ROLL * roll
        reach = np.hypot(roll, STRIP * smooth_loop(strip[:, None] / view.cell, 2.5)[:, 0])
        doubt = np.hypot(doubt, 0.4)
    elif view.noise > 0.3 * view.cell and (face := view.face(top)) is not None:
        offsets, found = _sharpen(face, edge, normals, edge_noise(view) / view.cell)
        touched = doubt > 0.3 * HIDDEN / view.cell
        found &= ~touched
        if sharpened := found.sum() > 0.6 * (~touched).sum():
            outward = smooth_loop(median_filter(np.where(found, offsets, outward), 5, mode="wrap")[:, None], 1.0)[:, 0]
            doubt = np.where(found, 0.0, np.hypot(doubt, view.noise / view.cell))
    points = view.to_table(edge + normals * outward[:, None])
    return Outline.through(points, view.cell, doubt * view.cell, reach * view.cell), edge_noise(view, sharpened)


def _sharpen(face: Array, edge: Array, normals: Array, noise: float) -> tuple[Array, Array]:
    """Offsets from the depth edge to where the top face's intensity ends, and which of them were found."""
    shift = np.zeros(2)
    for _ in range(2):  # The two images may be a little out of register, and the search follows.
        offsets = _end_of_face(face, edge + shift, normals, 3.2 * noise + 1) + normals @ shift
        found = np.isfinite(offsets)
        if found.mean() < 0.3:
            break
        shift = np.linalg.lstsq(np.column_stack([normals[found], np.ones(found.sum())]), offsets[found])[0][:2]
    # Beyond what noise explains, depth says where the part is, and intensity only its shape.
    return offsets - normals @ shift * max(1 - 0.7 * noise / (np.linalg.norm(shift) + 1e-9), 0), found


def trace_rim(view: Heightmap, depths: Array, mask: Array) -> Outline:
    """The opening of the pocket under `mask`. A ramp may be real or smeared, so the rim is put halfway up it."""
    edge, normals, ramp = _trace(view, depths, mask)
    return Outline.through(view.to_table(edge + normals * 0.5 * ramp), view.cell, 0.5 * ramp[:, 0] * view.cell)


def _trace(view: Heightmap, relief: Array, mask: Array) -> tuple[Array, Array, Array]:
    """In cells: the edge at half height, its normals, and how much longer its slope is than blur explains."""
    blur = view.blur / view.cell
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    border = smooth_loop(max(contours, key=len)[::-1, 0].astype(np.float64), 1 + 0.3 * blur)
    normals = loop_normals(border, 3)
    half, run = _cross_edge(np.ascontiguousarray(relief, np.float32), border, normals, 3 * blur + 1.5, view.noise)
    run, blurred = smooth_loop(run, 2 + 2 * blur), 1.6 * blur + 0.7
    ramp = np.maximum(run - blurred**2 / np.maximum(run, 1e-6), 0)
    return smooth_loop(border + normals * half, 0.7 + 0.3 * blur), normals, ramp


@inline
def _along(image: Array, point: Array, normal: Array, offset: float) -> float:
    return bilinear(image, point[0] + offset * normal[0], point[1] + offset * normal[1])[0]


@inline
def _falls_to(profile: Array, start: int, level: float) -> float:
    for k in range(start + 1, len(profile)):
        if profile[k] < level <= profile[k - 1]:
            return k - (level - profile[k]) / (profile[k - 1] - profile[k])
    return -1.0


@kernel
def _cross_edge(relief: Array, border: Array, normals: Array, reach: float, noise: float) -> tuple[Array, Array]:
    """Along each normal: the offset of half height, and the run in which the slope there would reach zero."""
    half, run = np.zeros((len(border), 1)), np.zeros((len(border), 1))
    inward = int(reach / PROBE) + 1
    profile = np.empty(2 * inward + 4)
    for i in range(len(border)):
        for k in range(len(profile)):
            profile[k] = _along(relief, border[i], normals[i], (k - inward) * PROBE)
        peak = np.argmax(profile[: inward + 1])
        top = max(profile[peak] - 0.7 * noise, 0.7 * profile[peak])
        middle, low = _falls_to(profile, peak, top / 2), _falls_to(profile, peak, top / 4)
        if middle >= 0:
            half[i, 0] = (middle - inward) * PROBE
            run[i, 0] = 2 * ((low if low >= 0 else len(profile)) - middle) * PROBE
        else:
            half[i, 0], run[i, 0] = 0.5, 2 * reach
    return half, run


@kernel
def _end_of_face(face: Array, edge: Array, normals: Array, reach: float) -> Array:
    """Going outwards, the steepest place of the first clear change in intensity; NaN where there is none."""
    offsets, inward = np.full(len(edge), np.nan), int(reach / PROBE) + 3
    profile = np.empty(2 * inward + 1)
    for i in range(len(edge)):
        for k in range(len(profile)):
            profile[k] = _along(face, edge[i], normals[i], (k - inward) * PROBE)
        level, k = profile[:3].mean(), 0
        while k < len(profile) and abs(profile[k] - level) < CONTRAST * level:
            k += 1
        if not 3 < k < len(profile) - 2:
            continue
        sign = np.sign(profile[k] - level)
        k -= 1
        while k < len(profile) - 3 and sign * (profile[k + 2] - profile[k]) > sign * (profile[k + 1] - profile[k - 1]):
            k += 1
        before, here = sign * (profile[k] - profile[k - 2]), sign * (profile[k + 1] - profile[k - 1])
        after = sign * (profile[k + 2] - profile[k])
        peak = 0.5 * (after - before) / max(2 * here - before - after, 1e-9 * level)
        offsets[i] = (k - inward + min(max(peak, -1.0), 1.0)) * PROBE
    return offsets


@kernel
def _roll_off(heights: Array, state: Array, edge: Array, normals: Array, blur: float, cell: float) -> Array:
    """Cells by which a side that curves down into the unseen goes on before it is vertical.

    On a circular arc the sine of the slope grows evenly with distance, so two slopes predict where it reaches 1.
    """
    roll = np.zeros((len(edge), 1))
    near, span = 1.2 + 2 * blur, 2.0 + blur
    for i in range(len(edge)):
        unseen = 0
        for offset in range(1, int(MOST_ROLL / cell) + 2):
            col, row = int(edge[i, 0] + offset * normals[i, 0] + 0.5), int(edge[i, 1] + offset * normals[i, 1] + 0.5)
            unseen += 0 <= row < state.shape[0] and 0 <= col < state.shape[1] and state[row, col] == UNSEEN
        outer = _along(heights, edge[i], normals[i], -near)
        middle = _along(heights, edge[i], normals[i], -near - span)
        inner = _along(heights, edge[i], normals[i], -near - 2 * span)
        steep = (middle - outer) / np.hypot(middle - outer, span * cell)
        gentle = (inner - middle) / np.hypot(inner - middle, span * cell)
        if steep > 0.25 and steep > gentle:
            to_vertical = (1 - steep) * span / (steep - gentle) - near - span / 2
            # A top that is nearly level more likely ends in a sharp edge.
            roll[i, 0] = min(max(to_vertical, 0.0), unseen, 0.2 * outer / cell) * min(5 * (steep - 0.25), 1.0)
    return roll
