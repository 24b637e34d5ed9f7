"""Random outlines and prints for generated parts."""

from collections.abc import Callable

import numpy as np
import shapely

from snugfit.geometry.poses import Array, planar
from snugfit.synthetic import shapes
from snugfit.synthetic.blocks import CURVE_TOLERANCE, Area, moved

LEAST_GRIP = 0.0075  # Every outline holds a circle of this radius, for the suction cup.
ALIKE = 0.8  # Two outlines that overlap by this share of their union are look-alikes.
Rng = np.random.Generator


def lobes(rng: Rng) -> Array:
    """A smooth closed curve, all of which the origin sees."""
    angles = np.arange(64) * 2 * np.pi / 64
    waves = np.arange(2, 6)[:, None]
    reach = np.exp((rng.uniform(0.1, 0.5, (4, 1)) / waves * np.cos(waves * angles + rng.uniform(0, 7, (4, 1)))).sum(0))
    return reach[:, None] / reach.max() * np.column_stack([np.cos(angles), np.sin(angles)])


def _stock(rng: Rng) -> Area:
    """A letter, an arrow or a polygon, stretched and perhaps mirrored."""
    sides = int(rng.integers(3, 7))
    shape = [shapes.ell(1), shapes.tee(1), shapes.arrow(1), shapes.polygon(sides, 1)][rng.integers(4)]
    return shapely.Polygon(shape.corners * [rng.choice([-1, 1]), rng.uniform(0.7, 1.3)])


def _creature(rng: Rng) -> Area:
    """A body with a head and limbs, as in a wooden puzzle."""
    limbs = [shapely.Polygon(shapes.polygon(24, 1).corners * [0.65, rng.uniform(0.35, 0.55)])]
    for angle in (np.arange(count := rng.integers(2, 5)) + rng.uniform(-0.3, 0.3, count)) * 2 * np.pi / count:
        end = rng.uniform(0.55, 0.9) * np.array([np.cos(angle), np.sin(angle)])
        limbs.append(shapely.LineString([(0, 0), end]).buffer(rng.uniform(0.16, 0.3), quad_segs=4))
    return shapely.union_all(limbs)


def _bracket(rng: Rng) -> Area:
    """A plate with steps cut from its corners."""
    width = rng.uniform(0.5, 0.9)
    plate = shapely.box(-1, -width, 1, width)
    for x, y in rng.permutation([(1, 1), (1, -1), (-1, 1), (-1, -1)])[: rng.integers(1, 4)]:
        plate = plate.difference(shapely.box(x * rng.uniform(0.25, 0.55), y * width * rng.uniform(0.2, 0.5), 2 * x, y))
    return plate


def _bottle(rng: Rng) -> Area:
    """A body with a neck, as in a blister pack."""
    width, shoulder = rng.uniform(0.3, 0.5), rng.uniform(0.1, 0.5)
    neck = rng.uniform(0.4, 0.6) * width
    shift = rng.choice([0, width - neck])
    body = shapely.box(-1, -width, shoulder, width).buffer(-0.15).buffer(0.15, quad_segs=3)
    return body.union(shapely.box(0, shift - neck, 1, shift + neck))


_FAMILIES: list[Callable[[Rng], Area]] = [lambda rng: shapely.Polygon(lobes(rng)), _stock, _creature, _bracket, _bottle]


def random_outline(rng: Rng, radius: float, unlike: list[Area]) -> Area:
    """About its centroid, reaching `radius`, and no look-alike of any of `unlike`."""
    while True:
        area = _sized(_FAMILIES[rng.integers(len(_FAMILIES))](rng), radius)
        if not area.buffer(-LEAST_GRIP).is_empty and not any(alike(area, other) for other in unlike):
            return area


def symmetric_outline(rng: Rng, radius: float, sides: int) -> Area:
    """A rounded rectangle for 2 `sides`, or else a regular polygon: it fits its pocket in that many ways."""
    if sides > 2:
        return shapes.polygon(sides, radius).area
    width = rng.uniform(0.5, 0.7)
    return _sized(shapely.box(-1, -width, 1, width).buffer(-0.2).buffer(0.2, quad_segs=3), radius)


def random_print(rng: Rng, area: Area) -> Area:
    """Letter-like marks on one half of an outline and a dot on the other, so that no turn hides."""
    room = area.buffer(-0.002)
    size, turn = room.exterior.distance(shapely.Point(0, 0)), planar(0, 0, rng.uniform(0, 7))
    marks = [shapely.Point(-0.55 * size, 0.3 * size).buffer(0.22 * size, quad_segs=3)]
    for y in (-0.4, 0.4):
        letter = _sized((_stock, _bracket)[rng.integers(2)](rng), 0.45 * size)
        marks.append(moved(letter, planar(0.42 * size, y * size, rng.uniform(0, 7))))
    return moved(shapely.union_all(marks), turn).intersection(room)


def alike(first: Area, second: Area) -> bool:
    if min(first.area, second.area) < ALIKE * max(first.area, second.area):
        return False
    first, second = (moved(a, planar(-a.centroid.x, -a.centroid.y, 0)).simplify(0.0005) for a in (first, second))
    turned = [moved(second, planar(0, 0, angle)) for angle in np.radians(np.arange(0, 360, 10))]
    shared = shapely.area(shapely.intersection(first, turned)).max()
    return bool(shared > ALIKE * (first.area + second.area - shared))


def _sized(area: Area, radius: float) -> Area:
    xy = shapely.get_coordinates(area.exterior) - area.centroid.coords[0]
    return shapely.Polygon(xy * radius / np.linalg.norm(xy, axis=1).max()).simplify(CURVE_TOLERANCE)
