"""Proposing and refining the planar pose of a part in a pocket, from their outlines.

A pocket is its part grown by a clearance, so every point of its rim lies equally far from the seated part.
The kernels move the rim onto the part's distance field; a pose is (x, y, angle), about the rim's centre.
"""

from dataclasses import dataclass

import numpy as np

from snugfit.geometry.jit import kernel
from snugfit.geometry.least_squares import add_row, solve_in_place
from snugfit.geometry.outline import Field, Outline, field_at
from snugfit.geometry.poses import Array, Pose, planar

TURNS = 72
SEEDS = 8  # Enough for every way round of an octagon.
SEARCH_POINTS = 36
ANCHORS = 6
ITERATIONS = 16
USUAL_GAP_WEIGHT = 0.15  # The kit's usual gap counts as much as this share of the rim.


@dataclass(frozen=True, eq=False)
class Fit:
    T_pocket_part: Pose  # 3x3: carries the part from where it lies to its seat.
    gap: float  # The clearance that the rim has on the whole.
    misfit: float  # The robust spread of the clearance about `gap`, in sigmas: about 1 for a true match.


def propose_whole(part: Outline, rim: Outline, worst: float) -> Array:
    """Poses that put centre on centre, at the turns where the clearance is most even, and with no turn.

    There are none if the clearance always spreads by more than `worst`.
    """
    spread = _sweep(part.field, _few(rim.points - rim.centre, SEARCH_POINTS), part.centre).tolist()
    limit = min(1.6 * min(spread) + part.cell, worst)
    dips = [i for i in range(TURNS) if spread[i] < limit and spread[i - 1] >= spread[i] < spread[i + 1 - TURNS]]
    turns = sorted(dips, key=spread.__getitem__)[:SEEDS] + [0] * bool(spread[0] < limit)
    return np.array([[*part.centre, turn * 2 * np.pi / TURNS] for turn in turns]).reshape(-1, 3)


def propose_within(blob: Outline, rim: Outline, gap: float) -> Array:
    """Poses that lay a stretch of the rim along a stretch of a blob of touching parts."""
    points = rim.points - rim.centre
    trials = _slide(
        blob.field,
        blob.points,
        blob.normals,
        _few(points, SEARCH_POINTS),
        _few(points, ANCHORS),
        _few(rim.normals, ANCHORS),
        gap,
    )
    return np.ascontiguousarray(trials[np.argsort(trials[:, 3], kind="stable")[:SEEDS], :3])


def refine(
    part: Outline, rim: Outline, poses: Array, noise: float, yielding: bool = False, usual_gap: float = 0.0
) -> list[Fit]:
    """The distinct fits that the poses settle into, best first.

    If `yielding`, some of the outline may be a neighbour or an overhang, which the rim is free to cross.
    A `usual_gap` steadies a part whose far side is hidden, where gap and position trade against each other.
    """
    points = _few(np.column_stack([rim.points - rim.centre, rim.doubt]), 96)
    settled = _settle(part.field, points, poses, noise, yielding, usual_gap)
    fits: list[Fit] = []
    kept: list[tuple[float, float, float]] = []
    for x, y, angle, gap, misfit in settled[np.argsort(settled[:, 4], kind="stable")].tolist():
        apart = (
            abs(x - a) + abs(y - b) + rim.radius * abs((angle - c + np.pi) % (2 * np.pi) - np.pi) for a, b, c in kept
        )
        if all(distance > 2 * part.cell for distance in apart):
            kept.append((x, y, angle))
            if not fits or misfit < 1.5 * fits[0].misfit + 0.5:
                fits.append(Fit(planar(rim.centre[0], rim.centre[1], -angle) @ planar(-x, -y, 0), gap, misfit))
    return fits


def _few(points: Array, most: int) -> Array:
    return points[:: -(-len(points) // most)].copy()


@kernel
def _sweep(field: Field, rim: Array, centre: Array) -> Array:
    spread = np.empty(TURNS)
    for turn in range(TURNS):
        cos, sin = np.cos(turn * 2 * np.pi / TURNS), np.sin(turn * 2 * np.pi / TURNS)
        total = squares = 0.0
        for k in range(len(rim)):
            px, py = rim[k, 0], rim[k, 1]
            value = field_at(field, centre[0] + cos * px - sin * py, centre[1] + sin * px + cos * py)[0]
            total, squares = total + value, squares + value * value
        spread[turn] = np.sqrt(max(squares / len(rim) - (total / len(rim)) ** 2, 0.0))
    return spread


@kernel
def _slide(field: Field, edge: Array, outward: Array, rim: Array, anchors: Array, facing: Array, gap: float) -> Array:
    """For each anchor and each stretch of edge, the best pose that joins them: x, y, angle and cost."""
    stretch = 8
    trials = np.full((len(anchors) * (len(edge) // stretch + 1), 4), 1e9)
    for a in range(len(anchors)):
        for i in range(len(edge)):
            cos = facing[a, 0] * outward[i, 0] + facing[a, 1] * outward[i, 1]
            sin = facing[a, 0] * outward[i, 1] - facing[a, 1] * outward[i, 0]
            x = edge[i, 0] + gap * outward[i, 0] - cos * anchors[a, 0] + sin * anchors[a, 1]
            y = edge[i, 1] + gap * outward[i, 1] - sin * anchors[a, 0] - cos * anchors[a, 1]
            best, cost = trials[i // stretch * len(anchors) + a], 0.0
            for k in range(len(rim)):
                px, py = rim[k, 0], rim[k, 1]
                off = field_at(field, x + cos * px - sin * py, y + sin * px + cos * py)[0] - gap
                cost += off if off > 0 else min(-off, 3 * field.cell)  # Crossing a neighbour is no disproof.
                if cost > best[3]:
                    break
            if cost < best[3]:
                best[0], best[1], best[2], best[3] = x, y, np.arctan2(sin, cos), cost
    return trials


@kernel
def _settle(field: Field, rim: Array, poses: Array, noise: float, yielding: bool, usual_gap: float) -> Array:
    """Gauss-Newton on pose and gap. A tight spot weighs more than a loose one, which widens the least clearance."""
    settled, system = np.empty((len(poses), 5)), np.empty((4, 5))
    radius = 1e-9
    for i in range(len(rim)):
        radius += np.sqrt(rim[i, 0] ** 2 + rim[i, 1] ** 2) / len(rim)
    for seed in range(len(poses)):
        x, y, angle, gap, loss, last = poses[seed, 0], poses[seed, 1], poses[seed, 2], 2 * field.cell, 0.0, False
        for iteration in range(ITERATIONS):
            cos, sin, scale = np.cos(angle), np.sin(angle), 2.5 + 4 * field.cell / noise * 0.5**iteration
            system.fill(0.0)
            stride = 3 if iteration < 5 else 1  # While the loss is still wide, a third of the points steer as well.
            for i in range(iteration % stride, len(rim), stride):
                rx, ry = cos * rim[i, 0] - sin * rim[i, 1], sin * rim[i, 0] + cos * rim[i, 1]
                value, dx, dy, doubt, reach = field_at(field, x + rx, y + ry)
                # A part's hidden side can only explain looseness, and a rim's smear mostly tightness.
                one_sided = reach**2 + (0.5 * rim[i, 2]) ** 2 if value > gap else rim[i, 2] ** 2
                trust = noise**2 / (noise**2 + doubt**2 + one_sided)
                weight = 1 / (1 + trust * ((value - gap) / (noise * scale)) ** 2)
                if last:
                    loss += 0.5 * (1 - trust) - scale**2 * np.log(weight)  # Doubt is no evidence of a match.
                if value < gap:
                    weight = weight * weight if yielding else np.sqrt(weight)
                add_row(system, (dx, dy, (dy * rx - dx * ry) / radius, -1.0, gap - value), trust * weight)
            if last:
                break
            for j in range(4):
                system[j, j] += 0.004 * system[3, 3] + 1e-9  # Keeps a round part from spinning on noise.
            if usual_gap > 0:
                system[3, 3] += USUAL_GAP_WEIGHT * len(rim) / stride
                system[3, 4] += USUAL_GAP_WEIGHT * len(rim) / stride * (usual_gap - gap)
            solve_in_place(system)
            x, y, angle, gap = x + system[0, 4], y + system[1, 4], angle + system[2, 4] / radius, gap + system[3, 4]
            change = max(abs(system[0, 4]), abs(system[1, 4]), abs(system[2, 4]), abs(system[3, 4]))
            last = iteration == ITERATIONS - 2 or (iteration >= 6 and change < 0.04 * field.cell)
        for k, value in enumerate((x, y, angle, gap, np.sqrt(loss / len(rim)))):
            settled[seed, k] = value
    return settled
