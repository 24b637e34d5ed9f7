"""Where an edge truly lies, and how surely, from what each camera shows around it.

Cameras blur, fatten and shadow edges, and a rounded part goes on beyond what is seen of it. A network of two small
layers reads heights, shadows and intensity across each point, with the errors measured in that frame. It gives an
offset and a sigma at each of three levels, and says whether such a part stands on a flat foot.
benchmarks/train_gauge.py fits it to rendered scenes.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from snugfit.geometry.jit import inline, kernel
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import bilinear
from snugfit.geometry.threads import each
from snugfit.kitting.edges import MIDDLE, Edges
from snugfit.kitting.view import View
from snugfit.sensing.overhead import SEEN

WEIGHTS = Path(__file__).with_name("gauge.npz")
SHARED = 0.35  # Of an edge's variance, the share that further views do not average away.
BLIND = 0.01  # The sigma of an edge that a view does not show.


def _lattice(across: Sequence[float], along: Sequence[float]) -> Array:
    return np.array([(a, b) for b in along for a in across], np.float64)


# Probes, as (across, along) the edge in units of about one cell.
_HEIGHTS = np.vstack([
    _lattice([-11, -8, -6, -4.5, -3, -2, -1, 0, 1, 2, 3, 4.5, 6, 8, 11], [-5, -2.2, 0, 2.2, 5]),
    _lattice([-5, -3, -1.5, 0, 1.5, 3, 5], [-9, 9]),
])  # fmt: skip
_SHADOWS = _lattice([-6, -3, -1.5, 0, 1.5, 3, 5, 8], [-2.2, 0, 2.2])
_ACROSS = 19
_LOOKS = _lattice([0.6 * (k - _ACROSS // 2) for k in range(_ACROSS)], [0, -2.5, 2.5])
_SCALARS = 12
LOOK_COLUMNS = slice(len(_HEIGHTS) + len(_SHADOWS), len(_HEIGHTS) + len(_SHADOWS) + len(_LOOKS) + _ACROSS)
FEATURES = LOOK_COLUMNS.stop + _SCALARS


def measure(views: Sequence[View], edges: Edges, heights: Array | None = None) -> tuple[Edges, Array]:
    """The edges with their offsets and sigmas, from all the views together; and each one's chance of a flat foot.

    For a part's edges, `heights` is that of the part at each point. Without it they are walls.
    """
    tall = np.zeros(len(edges)) if heights is None else heights
    if not len(edges):
        return edges, np.zeros(0)

    def read(chosen: slice) -> Array:
        return np.array([_answers(*features(view, edges[chosen], tall[chosen])) for view in views])

    middle = len(edges) // 2
    offsets, sigmas, footed = np.split(
        np.concatenate(each(read, [slice(0, middle), slice(middle, None)]), 1), [3, 6], 2
    )
    weights = sigmas**-2
    variance = (1 - SHARED) / weights.sum(0) + SHARED / weights.max(0)
    shares = weights / weights.sum(0)
    return replace(edges, offsets=(offsets * shares).sum(0), sigmas=np.sqrt(variance)), (
        footed[..., 0] * shares[..., -1]
    ).sum(0)


def with_and_without_intensity(view: View, edges: Edges) -> tuple[Array, Array]:
    """For walls, (2, N) offsets and sigmas of their middles."""
    values, units, shown = features(view, edges, np.zeros(len(edges)))
    both = np.vstack([values, values])
    both[len(values) :, LOOK_COLUMNS] = 0
    said = _answers(both, np.tile(units, 2), np.tile(shown, 2))
    return said[:, MIDDLE].reshape(2, -1), said[:, 3 + MIDDLE].reshape(2, -1)


def _answers(values: Array, units: Array, shown: Array) -> Array:
    """(N, 7) three offsets, three sigmas and the chance of a flat foot."""
    weights = _weights()
    for index, (matrix, bias) in enumerate(weights):
        values = _dense(values, matrix, bias, 0.0 if index < len(weights) - 1 else -np.inf)
    sigmas = np.where(shown[:, None], np.exp(np.clip(values[:, 3:6], -3, 3)) * units[:, None], BLIND)
    return np.hstack([values[:, :3] * (units * shown)[:, None], sigmas, 0.5 + 0.5 * np.tanh(values[:, 6:] / 2)])


def features(view: View, edges: Edges, heights: Array) -> tuple[Array, Array, Array]:
    """What the network reads for each point, the length that is its unit there, and whether the view shows it."""
    grid, own = view.heightmap, edges.moved(view.T_view_table, -view.rise)
    units = np.maximum(max(grid.cell, 0.8 * grid.blur), own.run / 14)
    rise, across = np.maximum(own.top - own.foot, 0.001), own.normals * units[:, None]
    along = across[:, ::-1] * [-1, 1]
    values = np.zeros((len(own), FEATURES), np.float32)
    shown = _read_surface(grid.heights, grid.state, grid.to_cells(own.xy), across / grid.cell, own.foot, rise, values)
    if grid.source.frame.intensity is not None and len(own):
        places = np.vstack([own.xy, own.xy + across, own.xy + along])
        pixels = grid.source.pixels(places, np.tile(own.top, 3)).reshape(3, -1, 2)
        _read_looks(
            grid.source.gray,
            grid.source.usual_gray,
            pixels[0] + view.slip,
            pixels[1] - pixels[0],
            pixels[2] - pixels[0],
            values,
        )
    rays = own.xy / ((grid.camera_height - own.top) * units)[:, None]
    away = (rays * across).sum(1)  # The tangent of the angle at which the camera looks over the edge.
    scalars = [
        2 * away, 2 * np.abs((rays * along).sum(1)), np.clip(away * rise / units, -15, 15) / 4,
        np.log(rise / units) - 2, 3 * grid.noise / rise, grid.noise / units, grid.blur / units,
        3 * view.wander / units, np.log(units / 0.001),
        heights > 0, np.minimum(rise / np.maximum(heights, 0.001), 1.5) * (heights > 0), np.log1p(heights / units) / 2,
    ]  # fmt: skip
    values[:, -_SCALARS:] = np.array(scalars).T
    return values, units, shown


@cache
def _weights() -> list[tuple[Array, Array]]:
    with np.load(WEIGHTS) as stored:
        arrays = [np.ascontiguousarray(stored[name], np.float32) for name in stored.files]
    return list(zip(arrays[::2], arrays[1::2], strict=True))


@inline
def _probe(centres: Array, across: Array, i: int, probes: Array, k: int) -> tuple[float, float]:
    a, b = probes[k, 0], probes[k, 1]
    return centres[i, 0] + a * across[i, 0] - b * across[i, 1], centres[i, 1] + a * across[i, 1] + b * across[i, 0]


@kernel
def _read_surface(
    heights: Array, state: Array, cells: Array, across: Array, foot: Array, rise: Array, values: Array
) -> Array:
    shown = np.zeros(len(cells), np.bool_)
    for i in range(len(cells)):
        for k in range(len(_HEIGHTS)):
            x, y = _probe(cells, across, i, _HEIGHTS, k)
            values[i, k] = min(max(2 * (bilinear(heights, x, y)[0] - foot[i]) / rise[i] - 1, -2.5), 2.5)
        for k in range(len(_SHADOWS)):
            x, y = _probe(cells, across, i, _SHADOWS, k)
            seen = (
                0 <= x < state.shape[1] - 1
                and 0 <= y < state.shape[0] - 1
                and state[int(y + 0.5), int(x + 0.5)] == SEEN
            )
            values[i, len(_HEIGHTS) + k] = not seen
            shown[i] |= seen
    return shown


@kernel
def _read_looks(gray: Array, usual: float, pixels: Array, across: Array, along: Array, values: Array) -> None:
    """Contrast with the high side, squashed so that a faint edge counts too; then its change across the edge."""
    first, looks = len(_HEIGHTS) + len(_SHADOWS), np.empty(len(_LOOKS))
    for i in range(len(pixels)):
        for k in range(len(_LOOKS)):
            x = pixels[i, 0] + _LOOKS[k, 0] * across[i, 0] + _LOOKS[k, 1] * along[i, 0]
            y = pixels[i, 1] + _LOOKS[k, 0] * across[i, 1] + _LOOKS[k, 1] * along[i, 1]
            looks[k] = max(bilinear(gray, x, y)[0], 0.0)
        inner, dark = (looks[2] + looks[3] + looks[4]) / 3, 0.1 * looks.mean() + 1e-30
        for k in range(len(_LOOKS)):
            contrast = (looks[k] - inner) / (looks[k] + inner + dark)
            values[i, first + k] = 2 * contrast / (0.2 + abs(contrast))
        for k in range(1, _ACROSS):
            change = abs(looks[k] - looks[k - 1]) / (looks[k] + looks[k - 1] + dark)
            values[i, first + len(_LOOKS) + k] = 3 * change / (0.08 + change)
        values[i, first + len(_LOOKS)] = 2 * usual / (usual + inner)  # How dark it is; 0 with no intensity.


@kernel
def _dense(inputs: Array, matrix: Array, bias: Array, least: float) -> Array:
    """One layer. A BLAS would start threads of its own, which cost more than a product this small."""
    outputs, whole = np.empty((len(inputs), len(bias)), np.float32), len(matrix) // 4 * 4
    for i in range(len(inputs)):
        row = outputs[i]
        for j in range(len(bias)):
            row[j] = bias[j]
        for k in range(0, whole, 4):
            a, b, c, d = inputs[i, k], inputs[i, k + 1], inputs[i, k + 2], inputs[i, k + 3]
            for j in range(len(bias)):
                row[j] += a * matrix[k, j] + b * matrix[k + 1, j] + c * matrix[k + 2, j] + d * matrix[k + 3, j]
        for k in range(whole, len(matrix)):
            for j in range(len(bias)):
                row[j] += inputs[i, k] * matrix[k, j]
        for j in range(len(bias)):
            row[j] = max(row[j], least)
    return outputs
