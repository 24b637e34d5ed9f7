"""Kernels that turn a tilted camera's depth image into the view from straight above.

They visit only the active tiles of the image, and work in the table's frame.
"""

import numpy as np

from snugfit.geometry.jit import inline, kernel
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import bilinear, draw_triangle

# OUTSIDE: at the image's border, or beyond the workspace. UNDRAWN: bare table, or out of view, away from all else.
UNSEEN, SEEN, OUTSIDE, UNDRAWN = 0, 1, 2, 3
CLIFF = 0.7  # Rise over run from which a slope may be a blurred step.
GRAZING = 3.0  # Rise over run beyond which no camera sees a surface.
TILE = 4  # Pixels a side of the tiles that are searched for anything raised.
NO_HEIGHT = 1.0  # Of a hole that no measured pixel borders.
PROFILE = 7  # Pixels each side of a step within which its blur has died away.


@inline
def _ray(rays: Array, T: Array, row: int, col: int) -> tuple[float, float, float]:
    x, y = rays[row, col, 0], rays[row, col, 1]
    return T[0, 0] * x + T[0, 1] * y + T[0, 2], T[1, 0] * x + T[1, 1] * y + T[1, 2], T[2, 0] * x + T[2, 1] * y + T[2, 2]


@kernel
def measure_heights(
    depth: Array,
    rays: Array,
    T_table_camera: Array,
    bend: Array,
    stride: int,
    lowest: Array,
    hidden: Array,
    runs: Array,
    heights: Array,
    state: Array,
) -> None:
    """Fill in each pixel's height, but for the `hidden` tiles. `runs` rows are (row, first column, end column)."""
    per_sample = 1 / stride
    for row, first, end in runs:
        for col in range(first, end):
            down = _ray(rays, T_table_camera, row, col)[2]
            if depth[row, col] > 0 and down < -0.1 and not hidden[row // TILE, col // TILE]:
                sag = bilinear(bend, col * per_sample, row * per_sample)[0]
                height = T_table_camera[2, 3] + depth[row, col] * down - sag
                heights[row, col] = max(height, lowest[row // TILE, col // TILE])
                state[row, col] = SEEN
            else:
                heights[row, col] = np.inf


@kernel
def fill_shadows(heights: Array, state: Array, runs: Array) -> None:
    """Give each hole the lowest height around it: a shadow falls on what lies behind, never on what casts it."""
    last_row, last_col = heights.shape[0] - 1, heights.shape[1] - 1
    for step in (1, -1, 1):
        for row, first, end in runs[::step]:
            for col in range(first if step > 0 else end - 1, end if step > 0 else first - 1, step):
                if state[row, col] == UNSEEN:
                    beside = min(heights[row, max(col - 1, 0)], heights[row, min(col + 1, last_col)])
                    above = min(heights[max(row - 1, 0), col], heights[min(row + 1, last_row), col])
                    heights[row, col] = min(beside, above, heights[row, col], NO_HEIGHT)


@kernel
def step_widths(heights: Array, state: Array, runs: Array, foot: Array, least: float) -> Array:
    """For steps of at least `least` met along rows and columns: their height over their steepest rise, in pixels.

    Only steps that face away from the camera's `foot` count, since no wall shows there to widen them.
    """
    widths, count = np.empty(4096), 0
    for row, first, end in runs[:: 1 + len(runs) // 500]:
        if not PROFILE <= row < heights.shape[0] - PROFILE:
            continue
        for col in range(max(first, PROFILE), min(end, heights.shape[1] - PROFILE)):
            for dr, dc in ((0, 1), (1, 0)):
                rise = abs(heights[row + dr, col + dc] - heights[row, col])
                if rise < 0.1 * least or count == len(widths) or not (state[row, col] and state[row + dr, col + dc]):
                    continue
                gx, gy = heights[row, col + 2] - heights[row, col - 1], heights[row + 2, col] - heights[row - 1, col]
                if gx * (foot[0] - col * foot[2]) + gy * (foot[1] - row * foot[2]) < 0 or (abs(gx) > abs(gy)) != dc:
                    continue
                before = abs(heights[row, col] - heights[row - dr, col - dc])
                after = abs(heights[row + 2 * dr, col + 2 * dc] - heights[row + dr, col + dc])
                total = abs(
                    heights[row + PROFILE * dr, col + PROFILE * dc] - heights[row - PROFILE * dr, col - PROFILE * dc]
                )
                if rise >= max(before, after) and max(least, 0.9 * rise) < total < 1.4 * PROFILE * rise:
                    widths[count] = total / rise
                    count += 1
    return widths[:count]


@inline
def _brink(heights: Array, state: Array, row: int, col: int, foot: Array, pixel: float, reach: float) -> float:
    """The height at which this pixel's ray tells its place.

    Behind an edge, blur strings pixels out along the ray from the top down to the background. They belong
    straight below the top, so they take its height. A wall that faces the camera is real, and stays.
    """
    own = heights[row, col]
    if not (0 < row < heights.shape[0] - 1 and 0 < col < heights.shape[1] - 1):
        return own
    gx, gy = heights[row, col + 1] - heights[row, col - 1], heights[row + 1, col] - heights[row - 1, col]
    steepness = gx * gx + gy * gy
    if steepness < (2 * CLIFF * pixel) ** 2:
        return own
    if gx * (foot[0] - col * foot[2]) + gy * (foot[1] - row * foot[2]) < 0 and state[row, col] != UNSEEN:
        return own
    length, top = np.sqrt(steepness), own
    for along in range(1, 2 * PROFILE):
        r = min(max(int(row + along * gy / length + 0.5), 0), heights.shape[0] - 1)
        c = min(max(int(col + along * gx / length + 0.5), 0), heights.shape[1] - 1)
        if along > reach and heights[r, c] < top + GRAZING * pixel:
            break
        top = max(top, heights[r, c])
    return top


@kernel
def place_pixels(
    heights: Array, state: Array, rays: Array, T_table_camera: Array, runs: Array,
    foot: Array, pixel: float, reach: float, places: Array,
) -> Array:  # fmt: skip
    """Write each pixel's x and y on the table, and return their bounds. `foot` is the camera's, as a pixel.

    The table's bend is taken for the camera's error, so it does not move a pixel along its ray.
    """
    left, low, right, high = 1e9, 1e9, -1e9, -1e9
    for row, first, end in runs:
        for col in range(first, end):
            x, y, down = _ray(rays, T_table_camera, row, col)
            z = _brink(heights, state, row, col, foot, pixel, reach)
            along = max(T_table_camera[2, 3] - z, 0.0) / max(-down, 0.1)
            x, y = x * along, y * along
            places[row, col, 0], places[row, col, 1] = x, y
            left, low, right, high = min(left, x), min(low, y), max(right, x), max(high, y)
    return np.array([left, low, right, high])


@inline
def _corner(heights: Array, places: Array, row: int, col: int, origin: Array, per_metre: float) -> tuple:
    x, y = (places[row, col, 0] - origin[0]) * per_metre, (places[row, col, 1] - origin[1]) * per_metre
    return x, y, heights[row, col], row * heights.shape[1] + col


@kernel
def draw_surface(
    heights: Array, places: Array, runs: Array, origin: Array, cell: float, stretch: float, top: Array, owner: Array
) -> None:
    """Draw the sheet that joins neighbouring pixels. `runs` hold the pixels whose four corners are placed.

    Where neighbours lie more than `stretch` cells apart, something hides what is between them.
    """
    per_metre = 1 / cell
    for row, first, end in runs:
        a, c = (
            _corner(heights, places, row, first, origin, per_metre),
            _corner(heights, places, row + 1, first, origin, per_metre),
        )
        for col in range(first + 1, end + 1):
            b = _corner(heights, places, row, col, origin, per_metre)
            d = _corner(heights, places, row + 1, col, origin, per_metre)
            wide = max(a[0], b[0], c[0], d[0]) - min(a[0], b[0], c[0], d[0])
            long = max(a[1], b[1], c[1], d[1]) - min(a[1], b[1], c[1], d[1])
            if not -long - 1 < a[1] < top.shape[0] + long:
                pass
            elif wide * wide + long * long < stretch**2:
                draw_triangle(top, owner, a, b, d)
                draw_triangle(top, owner, a, d, c)
            else:
                low = min(a[2], b[2], c[2], d[2])
                draw_triangle(top, owner, (a[0], a[1], low, -1), (b[0], b[1], low, -1), (d[0], d[1], low, -1))
                draw_triangle(top, owner, (a[0], a[1], low, -1), (d[0], d[1], low, -1), (c[0], c[1], low, -1))
            a, c = b, d


@kernel
def runs_of(tiles: Array, rows: int, columns: int, trim: int) -> Array:
    """(row, first column, end column) of the pixels under a mask of tiles, in reading order.

    With `trim` 1, only pixels whose neighbours to the right and below are under it too.
    """
    runs = []
    for row in range(rows - trim):
        first = -1
        for col in range(tiles.shape[1] + 1):
            on = col < tiles.shape[1] and tiles[row // TILE, col] and tiles[(row + trim) // TILE, col]
            if on and first < 0:
                first = col
            elif first >= 0 and not on:
                runs.append((row, first * TILE, min(col * TILE, columns) - trim))
                first = -1
    table = np.empty((len(runs), 3), np.int64)
    for i, (row, first, end) in enumerate(runs):
        table[i, 0], table[i, 1], table[i, 2] = row, first, end
    return table


@kernel
def cell_states(top: Array, owner: Array, state: Array, outside: Array) -> Array:
    """The state of each cell's pixel, given the tiles `outside` the workspace. Undrawn cells are lowered to 0."""
    states, (rows, columns) = np.zeros(top.shape, np.uint8), state.shape
    for y in range(top.shape[0]):
        for x in range(top.shape[1]):
            if owner[y, x] >= 0:
                row, col = divmod(np.uint32(owner[y, x]), np.uint32(columns))
                within = 2 <= row < rows - 2 and 2 <= col < columns - 2 and not outside[row // TILE, col // TILE]
                states[y, x] = state[row, col] if within else OUTSIDE
            elif top[y, x] == -1:
                top[y, x], states[y, x] = 0.0, UNDRAWN
    return states
