"""Generated kits: blisters, boards, layers, printed parts, and trays moulded round meshes. No pocket has a chamfer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from snugfit.errors import InputError
from snugfit.geometry.poses import Array, Pose, lifted, planar, rigid
from snugfit.geometry.raster import disc, grown, shrunk
from snugfit.synthetic import outlines
from snugfit.synthetic.blocks import Area, Block, carve, moved, widened
from snugfit.synthetic.mesh import Mesh, grid_faces, grid_nodes, join
from snugfit.synthetic.solids import RELIEF_CELL, Solid, flat_solid, rounded_solid

FLOOR = 0.004  # Under the deepest pocket.
WALL = 0.009  # The least between two pockets.
BORDER = 0.013
MOULD_STRIDE = 4
MOULD_CELL = MOULD_STRIDE * RELIEF_CELL
Rng = np.random.Generator


class Mould(NamedTuple):
    """A pocket's shaped floor in its part's frame, on a grid indexed [y, x]."""

    heights: Array
    inside: Array
    origin: Array

    def mesh(self) -> Mesh:
        xy = grid_nodes(self.heights.shape, self.origin, MOULD_CELL)
        return Mesh.of(np.dstack([xy, self.heights])[self.inside], _packed(self.inside)[grid_faces(self.inside)], 1.0)


@dataclass(frozen=True, eq=False)
class Slot:
    solid: Solid
    T_kit_part: Pose  # Of the seated part.
    pocket: Area  # In the kit's frame.
    after: tuple[int, ...] = ()  # The slots that a part here covers.
    mould: Mould | None = None


@dataclass(frozen=True, eq=False)
class Kit:
    """In its own frame a kit stands on z = 0, about the origin. Its slots are in an order of filling."""

    area: Area
    rim: float
    slots: list[Slot]
    clearance: float

    @cached_property
    def blocks(self) -> list[Block]:
        """Slabs between the levels of its floors."""
        levels = sorted({0.0, self.rim, *(_floor(slot) for slot in self.slots)})
        slabs = [Block(self.area, bottom, top) for bottom, top in pairwise(levels)]
        for slot in self.slots:
            slabs = carve(slabs, slot.pocket, _floor(slot))
        return slabs

    @cached_property
    def pieces(self) -> list[Array]:
        return [piece for block in self.blocks for piece in block.pieces()]

    @cached_property
    def mesh(self) -> Mesh:
        floors = [slot.mould.mesh().placed(slot.T_kit_part) for slot in self.slots if slot.mould]
        return join([*(block.mesh() for block in self.blocks), *floors])


def blister(rng: Rng, clearance: float) -> Kit:
    """One large part."""
    depth = rng.uniform(0.007, 0.016)
    solid = flat_solid(outlines.random_outline(rng, rng.uniform(0.035, 0.055), []), depth + rng.uniform(0, 0.008))
    return flat_kit(rng, [solid], clearance, depth)


def board(rng: Rng, clearance: float, count: int | None = None, unlike: Sequence[Area] = ()) -> Kit:
    """Three to five flat parts, all different."""
    depth, areas = rng.uniform(0.006, 0.011), list[Area]()
    for _ in range(count or rng.integers(3, 6)):
        areas.append(outlines.random_outline(rng, rng.uniform(0.026, 0.04), [*unlike, *areas]))
    return flat_kit(rng, [flat_solid(area, depth + rng.uniform(0, 0.008)) for area in areas], clearance, depth)


def printed(rng: Rng, clearance: float) -> Kit:
    """Two or three parts that fit their pockets in several ways, of which only one has the print the right way."""
    depth, solids = rng.uniform(0.006, 0.011), []
    for sides in rng.permutation([2, 3, 4, 6])[: rng.integers(2, 4)]:
        area = outlines.symmetric_outline(rng, rng.uniform(0.032, 0.04), sides)
        solids.append(flat_solid(area, depth + rng.uniform(0, 0.008), outlines.random_print(rng, area)))
    return flat_kit(rng, solids, clearance, depth)


def layers(rng: Rng, clearance: float) -> Kit:
    """Identical parts like bricks: a row of two or three, and a row of one fewer that lies across its joints."""
    length, width, height = rng.uniform([0.055, 0.026, 0.008], [0.08, 0.034, 0.013])
    corner = rng.uniform(0.002, 0.011)
    area = shapely.box(-length / 2, -width / 2, length / 2, width / 2).buffer(-corner).buffer(corner, quad_segs=4)
    solid, count, pitch = flat_solid(area, height), int(rng.integers(2, 4)), width + 2 * clearance + WALL
    slots = []
    for layer in (0, 1):
        for i in range(count - layer):
            T = rigid(np.eye(3), [0, pitch * (i - (count - layer - 1) / 2), FLOOR + layer * height])
            slots.append(Slot(solid, T, widened(moved(area, T), clearance), (i, i + 1) if layer else ()))
    return _framed(slots, FLOOR + height * rng.uniform(1.5, 1.8), clearance)


def tray(rng: Rng, clearance: float, solids: Sequence[Solid] = ()) -> Kit:
    """Moulded round the undersides of the given parts, or of three or four generated lumps."""
    lumps = list(solids)
    for _ in range(0 if solids else rng.integers(3, 5)):
        while True:
            outline = outlines.lobes(rng) * rng.uniform(0.03, 0.045)
            if not any(outlines.alike(shapely.Polygon(outline), lump.area) for lump in lumps):
                break
        lumps.append(rounded_solid(outline, rng.uniform(0.014, 0.024), rng))
    depths = [max(lump.height * rng.uniform(0.5, 0.7), 0.006) for lump in lumps]
    rim, slots = FLOOR + max(depths), []
    for lump, depth, T in zip(lumps, depths, _arranged(rng, lumps, clearance), strict=True):
        pocket, mould = _mould(lump, depth, clearance)
        slots.append(Slot(lump, lifted(T, rim - depth), moved(pocket, T), mould=mould))
    return _framed(slots, rim, clearance)


def flat_kit(rng: Rng, solids: Sequence[Solid], clearance: float, depth: float) -> Kit:
    poses = _arranged(rng, solids, clearance)
    slots = [
        Slot(solid, lifted(T, FLOOR), widened(moved(solid.area, T), clearance))
        for solid, T in zip(solids, poses, strict=True)
    ]
    return _framed(slots, FLOOR + depth, clearance)


def _arranged(rng: Rng, solids: Sequence[Solid], clearance: float) -> list[Pose]:
    """Each part at a random turn, in rows about as wide as they are many."""
    if not solids:
        raise InputError("a kit needs at least one part")
    per_row, gap = int(np.ceil(np.sqrt(len(solids)))), WALL + 2 * clearance
    poses, x, y, top = [], 0.0, 0.0, 0.0
    for index, solid in enumerate(solids):
        if index % per_row == 0:
            x, y = 0.0, top
        angle = rng.uniform(0, 2 * np.pi)
        left, low, right, high = moved(solid.area, planar(0, 0, angle)).bounds
        poses.append(planar(x - left, y - low, angle))
        x, top = x + right - left + gap, max(top, y + high - low + gap)
    return poses


def _framed(slots: list[Slot], rim: float, clearance: float) -> Kit:
    covered = [widened(moved(slot.solid.area, slot.T_kit_part), clearance) for slot in slots]
    low, high = shapely.total_bounds(covered).reshape(2, 2)
    T, half = rigid(np.eye(3), np.append(-(low + high) / 2, 0)), (high - low) / 2 + BORDER
    centred = [replace(slot, T_kit_part=T @ slot.T_kit_part, pocket=moved(slot.pocket, T)) for slot in slots]
    return Kit(shapely.box(*-half, *half), rim, centred, clearance)


def _mould(solid: Solid, depth: float, clearance: float) -> tuple[Area, Mould]:
    """The hollow that the part leaves when it is pressed `depth` deep and moved all round by `clearance`."""
    relief = solid.relief
    floor = cv2.erode(np.nan_to_num(relief.under, nan=1.0).astype(np.float32), disc(clearance / RELIEF_CELL))
    pocket = widened(solid.area, clearance)
    # The floor runs on under the rim at its last height, so that the pocket's wall is upright.
    core = shrunk(shapely.intersects_xy(pocket, *relief.xy().transpose(2, 0, 1)), 1.5)
    floor = np.where(core, floor, cv2.erode(floor, disc(2 * MOULD_STRIDE)))
    floor = cv2.erode(floor, disc(MOULD_STRIDE / 2))[::MOULD_STRIDE, ::MOULD_STRIDE]  # Coarser, and nowhere tighter.
    inside = grown(np.ascontiguousarray(core[::MOULD_STRIDE, ::MOULD_STRIDE]), 2)
    return pocket, Mould(np.minimum(floor, depth - 0.0001), inside, relief.origin)


def _floor(slot: Slot) -> float:
    """A moulded floor is a surface of its own, so the slabs under it stop at the kit's base."""
    return FLOOR - 0.001 if slot.mould else float(slot.T_kit_part[2, 3])


def _packed(keep: Array) -> Array:
    """The number that each kept node of a grid has among the kept ones."""
    return np.cumsum(keep.ravel()) - 1
