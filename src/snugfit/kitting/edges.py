"""Measuring the edges of parts and pockets in a heightmap, with a doubt for each point.

Cameras err at edges in three ways, each modelled here so that no match has to be loosened for it:
they blur a step, which leaves its half height in place; they smear the rims of dark pockets into long ramps;
and they lose the far side of a rounded part where it turns away into shadow, which silhouettes.py puts back.
"""

import cv2
import numpy as np

from snugfit.geometry.jit import inline, kernel
from snugfit.geometry.outline import Outline, loop_normals, smooth_loop
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import bilinear, grown, sample
from snugfit.kitting.silhouettes import beyond
from snugfit.sensing.heightmap import Grid, Heightmap

PROBE = 0.5  # Cells between the samples taken across an edge.
FINEST = 0.001  # An outline's resolution: its distance field must reach well beyond any clearance.
CONTRAST = 0.13  # The change in intensity, as a share, that counts as an edge.
HIDDEN = 0.004  # The doubt of an edge that a neighbour touches.
STRIP = 0.3  # The share of its hidden strip that a part tends to fill.


def edge_noise(view: Grid, sharpened: bool = False) -> float:
    """One sigma of the gap between two measured edges. Cameras that are noisy in depth wander at edges too."""
    return float(np.hypot(0.28 * view.cell, (0.92 if sharpened else 1.05) * view.noise))


def trace_part(
    view: Heightmap, mask: Array, top: float | None, neighbours: Array | None = None
) -> tuple[Outline, float]:
    """The footprint of the part under `mask`, and the noise of its gap to a rim.

    `top` is its height if its top is one level face. `neighbours` are cells of parts that touch it.
    """
    relief = view.heights if neighbours is None else np.where(neighbours, np.float32(0), view.heights)
    edge, normals, ramp = trace_edge(view, relief, mask)
    outward, doubt, reach, sharpened = 0.5 * ramp[:, 0], 0.5 * ramp[:, 0], np.zeros(len(edge)), False
    if top is None:
        outward, sigma = (length / view.cell for length in beyond(view, relief, edge, ramp[:, 0]))
        outward = smooth_loop(outward[:, None], 1.5)[:, 0]
        doubt = np.sqrt(np.maximum(sigma**2 - (0.6 * edge_noise(view) / view.cell) ** 2, 0.1))
        reach = 0.7 * doubt
    doubt = doubt + _touching(view, edge, neighbours) / view.cell
    if top is not None and view.noise > 0.3 * view.cell and (face := view.face(top)) is not None:
        offsets, found = _sharpen(face, edge, normals, edge_noise(view) / view.cell)
        touched = doubt > 0.7 * HIDDEN / view.cell
        found &= ~touched
        typical = np.median(
            np.where(found, offsets, outward).take(np.arange(len(edge))[:, None] + np.arange(-5, 6), mode="wrap"), 1
        )
        found &= np.abs(offsets - typical) < 1.5 * edge_noise(view) / view.cell  # Shading and print make spikes.
        if sharpened := found.sum() > 0.6 * (~touched).sum():
            outward = smooth_loop(np.where(found, offsets, typical)[:, None], 1.0)[:, 0]
            doubt = np.where(found, 0.0, np.hypot(doubt, view.noise / view.cell))
    points = view.to_table(edge + normals * outward[:, None])
    return Outline.through(points, max(view.cell, FINEST), doubt * view.cell, reach * view.cell), edge_noise(
        view, sharpened
    )


def trace_as_seen(view: Heightmap, mask: Array, neighbours: Array | None) -> Outline:
    """A rounded part's edge with nothing put back, for a part that may lie tilted. Its hidden strip counts as doubt."""
    relief = view.heights if neighbours is None else np.where(neighbours, np.float32(0), view.heights)
    edge, normals, ramp = trace_edge(view, relief, mask)
    away = (view.to_table(edge) * loop_normals(edge, 6)).sum(1) / view.camera_height
    strip = sample(relief, edge - normals * (2 + 2 * view.blur / view.cell)) * np.maximum(away + 0.05, 0)
    reach = STRIP * smooth_loop(strip[:, None], 2.5)[:, 0]
    doubt = np.hypot(0.5 * view.cell * np.hypot(ramp[:, 0], 1), 0.5 * reach) + _touching(view, edge, neighbours)
    return Outline.through(view.to_table(edge + 0.5 * ramp * normals), max(view.cell, FINEST), doubt, reach)


def _touching(view: Heightmap, edge: Array, neighbours: Array | None) -> Array | float:
    return 0.0 if neighbours is None else HIDDEN * sample(grown(neighbours, 2 + view.blur / view.cell), edge)


def _sharpen(face: Array, edge: Array, normals: Array, noise: float) -> tuple[Array, Array]:
    """Offsets from the depth edge to where the top face's intensity ends, and which of them were found."""
    shift = _register(face, edge, normals, int(2 + 6 * noise))
    for _ in range(2):
        offsets = _end_of_face(face, edge + shift, normals, 3.2 * noise + 1) + normals @ shift
        found = np.isfinite(offsets)
        if found.mean() < 0.3:
            break
        shift = np.linalg.lstsq(np.column_stack([normals[found], np.ones(found.sum())]), offsets[found])[0][:2]
    # Beyond what noise explains, depth says where the part is, and intensity only its shape.
    return offsets - normals @ shift * max(1 - 0.7 * noise / (np.linalg.norm(shift) + 1e-9), 0), found


def trace_rim(view: Grid, depths: Array, mask: Array) -> Outline:
    """The opening of the pocket under `mask`. A long ramp may be real or smeared, so it counts as doubt."""
    edge, _, ramp = trace_edge(view, depths, mask)
    doubt = (
        0.5 * view.cell * np.hypot(ramp[:, 0], ramp.mean() * min(view.noise / 0.0005, 1))
    )  # Smear also shifts a whole rim.
    return Outline.through(view.to_table(edge), max(view.cell, FINEST), doubt)


def trace_paint(view: Grid, contrast: Array, mask: Array) -> Outline:
    """The edge of the painted mark under `mask`, given how far each cell's intensity is from the board's."""
    sharp = Grid(contrast, view.origin, view.cell, 0.0, view.cell)
    return Outline.through(view.to_table(trace_edge(sharp, contrast, mask)[0]), max(view.cell, FINEST))


def trace_edge(view: Grid, relief: Array, mask: Array) -> tuple[Array, Array, Array]:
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
def _along(image: Array, points: Array, normals: Array, i: int, offset: float) -> float:
    return bilinear(image, points[i, 0] + offset * normals[i, 0], points[i, 1] + offset * normals[i, 1])[0]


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
            profile[k] = _along(relief, border, normals, i, (k - inward) * PROBE)
        peak = int(np.argmax(profile[: inward + 1]))
        top = max(profile[peak] - 0.7 * noise, 0.7 * profile[peak])
        middle, low = _falls_to(profile, peak, top / 2), _falls_to(profile, peak, top / 4)
        if middle >= 0:
            half[i, 0] = (middle - inward) * PROBE
            run[i, 0] = 2 * ((low if low >= 0 else len(profile)) - middle) * PROBE
        else:
            half[i, 0], run[i, 0] = 0.5, 2 * reach
    return half, run


@kernel
def _register(face: Array, edge: Array, normals: Array, most: int) -> Array:
    """The shift at which the outline best follows changes in intensity: the two images may be out of register."""
    best, shift = 0.0, np.zeros(2)
    for dy in range(-most, most + 1):
        for dx in range(-most, most + 1):
            score = 0.0
            for i in range(0, len(edge), 1 + len(edge) // 40):
                x, y, nx, ny = edge[i, 0] + dx, edge[i, 1] + dy, 2 * normals[i, 0], 2 * normals[i, 1]
                inner, outer = bilinear(face, x - nx, y - ny)[0], bilinear(face, x + nx, y + ny)[0]
                score += min(abs(outer - inner) / (inner + outer + 1e-9), CONTRAST)
            score *= 1 - 0.01 * np.sqrt(dx * dx + dy * dy)
            if score > best:
                best, shift[0], shift[1] = score, dx, dy
    return shift


@kernel
def _end_of_face(face: Array, edge: Array, normals: Array, reach: float) -> Array:
    """Going outwards, the steepest place of the first clear change in intensity; NaN where there is none."""
    offsets, inward = np.full(len(edge), np.nan), int(reach / PROBE) + 3
    profile = np.empty(2 * inward + 1)
    for i in range(len(edge)):
        for k in range(len(profile)):
            profile[k] = _along(face, edge, normals, i, (k - inward) * PROBE)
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
