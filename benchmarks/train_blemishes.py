"""Fit the network of snugfit/kitting/blemishes.py to rendered kits, each taught and then seen with planted faults.

    python benchmarks/train_blemishes.py PAIRS [--kits 900] [--steps 15000]

It goes on from the pairs and weights that the folder PAIRS already holds.
The shipped network had 25,000 steps, in two runs.
"""

import argparse
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import shapely
from inspection import KINDS, corner_of, jostle, somewhere, without
from shapely import affinity
from shop_scenes import spoiled
from small_network import cell_losses, fit
from torch.nn import functional

import snugfit
from snugfit.cell.workers import in_parallel
from snugfit.geometry.poses import apply, frame_about, invert, lifted, planar, rigid
from snugfit.geometry.raster import components, grown, shrunk
from snugfit.kitting import blemishes
from snugfit.kitting.alignment import observe
from snugfit.kitting.contents import find_kits
from snugfit.synthetic import shapes
from snugfit.synthetic.blocks import moved
from snugfit.synthetic.cameras import random_camera, random_sensor
from snugfit.synthetic.mesh import grid_nodes, join
from snugfit.synthetic.raycast import skin
from snugfit.synthetic.render import render
from snugfit.synthetic.shop import FIELD, random_shop
from snugfit.synthetic.solids import RELIEF_CELL, flat_solid
from snugfit.synthetic.world import NoRoomError, free_pose, lay_out, make_kits

CAMERAS = ("sharp", "soft", "stereo", "stereo", "soft", "stereo", "filtered")
LOOKS, SIDE, BATCH, WIDTHS = 6, 40, 32, (24, 48, 64)
FAULT_WEIGHT, WORST_WEIGHT = 3.0, 0.25
SPOTS = {"faults": 0.3, "edges": 0.33, "errors": 0.3, "anywhere": 0.07}
HARD, FRAYED = 2.0, 0.5
STEP = 1 / 32  # Of the bytes in which pairs are stored.


def foreign_thing(rng):
    """A nut, a washer, a bolt, a chip or something larger."""
    size, kind = rng.uniform(0.0055, 0.011), rng.integers(6)
    sides = 6 if kind < 3 else int(rng.choice([3, 4, 5, 24]))
    area = shapes.polygon(sides, size * (rng.uniform(1, 3) if kind == 5 else 1)).area
    area = area - shapely.Point(0, 0).buffer(size * rng.uniform(0.35, 0.55)) if kind < 3 else area
    area = shapely.box(-size * 1.7, -0.003, size * 1.7, 0.003) if kind == 3 else area
    return flat_solid(area, rng.uniform(0.004, 0.04 if kind == 5 else 0.01))


def with_faults(bare, parts, kit_area, shade, rng):
    """The mesh of the kit with its (solid, pose) parts; and the areas of what lies on it, of the holes and corners
    that the parts have lost, and of the rims that smaller ones lack. Only what shows from above counts.
    """
    meshes, things, lost, rims = [bare], [], [], []
    for solid, T in parts:
        base, whole = T[2, 3] + solid.height / 2, solid.area
        above = shapely.union_all([moved(other.area, at).buffer(0.003) for other, at in parts if at[2, 3] > base])
        if above.intersects(moved(whole, T)):
            pass
        elif solid.flat and whole.area > 0.02**2 and rng.random() < min(0.6, 3 / len(parts)):
            inner = whole.buffer(-0.0065)
            hole = rng.random() < 0.3 and inner.area > 0.004**2
            cut = somewhere(inner, rng).buffer(rng.uniform(0.0036, 0.0055)) if hole else None
            solid = without(solid, cut or corner_of(whole, 0.009 + 0.006 * rng.random() ** 2, rng))
            lost.append(moved(whole - solid.area.buffer(1e-5), T))
        elif rng.random() < min(0.2, 0.8 / len(parts)):
            scale = rng.uniform(0.78, 0.87)
            rims.append(moved(whole - affinity.scale(whole, scale, scale, origin=(0, 0)), T))
            solid = replace(solid, mesh=replace(solid.mesh, vertices=solid.mesh.vertices * [scale, scale, 1]))
        meshes.append(solid.mesh.placed(T).shaded(shade))
    mesh = join(meshes)
    for _ in range(rng.integers(3)):
        thing, (x, y) = foreign_thing(rng), somewhere(kit_area.buffer(-0.002), rng).coords[0]
        T, reach = planar(x, y, rng.uniform(0, 7)), int(thing.radius / 0.001) + 1
        area, origin = moved(thing.area, T), np.array([x, y]) - 0.001 * reach
        under = skin(mesh, origin, 0.001, (2 * reach, 2 * reach), 1)[0]
        places = grid_nodes(under.shape, origin, 0.001)
        base = np.nanmax(under[shapely.contains_xy(area, places[..., 0], places[..., 1])], initial=0)
        own = shade if rng.random() < 0.4 else rng.uniform(0.05, 0.9)
        meshes.append(thing.mesh.placed(lifted(T, base)).shaded(own))
        things.append(area.convex_hull)
    things = shapely.union_all(things)
    return join(meshes), things, *(shapely.union_all(areas) - things.buffer(0.002) for areas in (lost, rims))


def close_up(sensor, camera, area):
    """The sensor and its camera, turned to a kit and showing little else, which is much quicker to render."""
    T, corners = camera.T_world_camera, shapely.get_coordinates(area.buffer(0.04, quad_segs=2))
    way = np.append(area.centroid.coords[0], 0) - T[:3, 3]
    T, distance = rigid(frame_about(way / np.linalg.norm(way), T[:3, 0]), T[:3, 3]), float(np.linalg.norm(way))
    focal, seen = sensor.focal * distance / sensor.distance, apply(invert(T), np.insert(corners, 2, 0.01, axis=1))
    width, height = (64 * (1 + int(side * focal / 32)) for side in np.abs(seen[:, :2] / seen[:, 2:]).max(0))
    K = [[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]
    return replace(sensor, focal=focal, distance=distance), snugfit.Camera(width, height, K, None, T)


def world_looks(rng, clearance):
    """The meshes that teach, with the kit's area; then for each look the bare kit, its parts, area and their shade."""
    kits = make_kits(str(rng.choice(KINDS)), rng, clearance)
    taught, meshes = lay_out(kits, rng, filled=True), []
    taught.T_world_parts = [T @ jostle(solid, clearance * rng.random(), rng) for _, solid, T in taught.present()]
    while taught.present():
        meshes.append(taught.mesh())
        present = [index for index, _, _ in taught.present()]
        for index in present[-1:] if any(slot.after for slot in kits[0].slots) else present:
            taught.T_world_parts[index] = None
    yield [*meshes, taught.mesh()], moved(kits[0].area, taught.T_world_kits[0])
    for _ in range(LOOKS):
        world = lay_out(kits, rng, filled=True)
        world.shades = tuple(rng.uniform(0.75, 1.2) * np.array(taught.shades))
        parts = [(solid, T @ jostle(solid, clearance, rng)) for _, solid, T in world.present()]
        world.T_world_parts = [None] * len(parts)
        yield world.mesh(), parts, moved(kits[0].area, world.T_world_kits[0]), world.shades[2]


def shop_looks(rng, clearance):
    shop, meshes = random_shop(rng, clearance), []
    shop.loose, size = [], np.array(shop.heights.shape[::-1]) * RELIEF_CELL
    for full in (True, False):
        for seat in shop.seats:
            seat.filled = full
        meshes.append(shop.mesh())
    area, region = shapely.box(0, 0, *size), shapely.box(*np.array(FIELD) * -0.42, *np.array(FIELD) * 0.42)
    yield meshes, moved(area, shop.T_world_kit)
    for _ in range(LOOKS // 2):
        T = free_pose(shapely.box(*-size / 2, *size / 2), [], region, rng) @ rigid(np.eye(3), [*-size / 2, 0])
        parts = [(seat.solid, T @ seat.T_kit_part @ jostle(seat.solid, clearance, rng)) for seat in shop.seats]
        yield meshes[1].placed(T @ invert(shop.T_world_kit)), parts, moved(area, T), shop.shades[2]


def write_pairs(folder, number):
    """The network's inputs, three labels and a weight. Cells just beside a fault, and off the kit, do not count."""
    if (path := folder / f"{number:05}.npz").exists():
        return
    rng, pairs = np.random.default_rng([14, number]), []
    sensor = random_sensor(rng, CAMERAS[number % len(CAMERAS)], FIELD)
    camera, spoiling = random_camera(rng, sensor), rng.random() < 0.3

    def shot(mesh, area):
        frame = render(mesh, *close_up(sensor, camera, area), rng)
        return spoiled(frame, np.random.default_rng(number)) if spoiling else frame

    with suppress(snugfit.InputError, NoRoomError):
        looks = (world_looks if number % 4 else shop_looks)(rng, min(sensor.clearance, 0.003))
        meshes, area = next(looks)
        recipe = snugfit.teach([shot(mesh, area) for mesh in meshes])
        for bare, parts, area, shade in looks:
            if len(recipe.slots) != len(parts):
                break
            mesh, *faults = with_faults(bare, parts, area, shade, rng)
            observation = observe([shot(mesh, area)], None)
            for found in [] if observation is None else find_kits(recipe, observation)[:1]:
                T = observation.T_frame_table @ lifted(found.sighting.T_table_kit)
                if is_in_place(recipe, T, parts):
                    images, grid = blemishes.features(recipe, found.sighting, observation)
                    x, y, _ = apply(T, np.pad(grid.xy(np.ones(images.shape[1:], bool)), ((0, 0), (0, 1)))).T
                    labels = np.array([shapely.contains_xy(fault, x, y).reshape(images.shape[1:]) for fault in faults])
                    counted = grown(images[8] > 0, 2) & ~grown(labels.any(0), 3)
                    weights = np.where(labels[:2].any(0), FAULT_WEIGHT, counted | labels[2])
                    pairs.append(
                        np.rint(np.vstack([images, labels, weights[None]]) / STEP).clip(-127, 127).astype("i1")
                    )
    np.savez_compressed(path, *pairs)


def is_in_place(recipe, T_world_kit, parts):
    """Whether the kit was found the right way round, so that each seat lies on a part of its own shape."""
    areas = [moved(solid.area, T).convex_hull for solid, T in parts]
    seats = (moved(shapely.MultiPoint(seat.outline[:, :2]).convex_hull, T_world_kit) for seat in recipe.slots)
    return all(min(shapely.hausdorff_distance(seat, areas)) < 0.012 for seat in seats)


class Pair:
    """And the cells on which to centre windows: faults, the parts' edges, and where the network last erred."""

    def __init__(self, stored):
        for window, piece in components(stored[-3] > 0, 1, 1):  # A sliver is no more than a part's play.
            if not shrunk(piece, 1.5).any():
                stored[-3][window][piece] = stored[-1][window][piece] = 0
        things, holes, rims = (np.argwhere(label) for label in stored[-4:-1])
        self.stored, self.faults = stored, np.vstack([things[::60], holes[::4], rims[::150]])
        self.edges, self.errors = np.argwhere(grown(stored[9] > 0, 1) & (stored[9] == 0)), np.empty((0, 2), int)


def review(predict, pairs):
    for pair in pairs:
        odds = predict(pair.stored[: blemishes.CHANNELS] * np.float32(STEP))
        means, errors = [cv2.blur(each, (3, 3)) for each in odds[:2]], []
        for mean, label in zip(means, pair.stored[-4:-2] > 0, strict=True):
            false = components((mean > -HARD) & ~label & (pair.stored[-1] > 0), 1)
            missed = [each for each in components(label, 1) if mean[each[0]][each[1]].max() < 2 * HARD]
            errors += [np.argwhere(piece).mean(0) + [w.start for w in window] for window, piece in false + missed]
        pair.errors = np.reshape(errors, (-1, 2)).astype(int)
    print(f"{sum(len(pair.errors) for pair in pairs)} hard places in {len(pairs)} pairs", flush=True)


def fray(window, rng):
    """Pits and bulges at the parts' edges in depth alone, as other blurring cameras may give them."""
    edges, lumps = np.argwhere(grown(window[9] > 0, 2) & ~shrunk(window[9] > 0, 1)), np.zeros_like(window[0])
    if len(edges) and window[14, 0, 0] and window[12, 0, 0] > 0.7:
        np.add.at(lumps, tuple(rng.choice(edges, rng.integers(1, 6)).T), 1)
        sigma, (channel, sign) = rng.uniform(1.2, 2.4), ((5, -1), (5, -1), (2, 1), (5, 1))[rng.integers(4)]
        lumps = cv2.GaussianBlur(lumps, (0, 0), sigma) * 2 * np.pi * sigma**2 * rng.uniform(1, 4) * sign
        for index, change in ((0, lumps if channel == 5 else -lumps), (channel, lumps - cv2.blur(lumps, (11, 11)))):
            window[index] = np.arcsinh(np.sinh(2 * window[index]) + change) / 2


def losses(odds, labels, weights):
    """A check fails on its worst cell, so the worst false one of each window counts, and so does the best true one."""
    means, present = functional.avg_pool2d(odds[:, :2], 3, 1, 1), labels[:, :2] > 0
    false = means.masked_fill(present | (weights == 0), -30).amax((2, 3))
    true = means.masked_fill(~present, -30).amax((2, 3))
    worst = functional.softplus(false) + functional.softplus(-true) * (present.sum((2, 3)) > 12)
    return cell_losses(odds, labels, weights) + functional.pad(WORST_WEIGHT * worst.mean(0), (0, 1))


def batch_of(pairs, rng):
    """Windows, mirrored and transposed at random."""
    batch = np.zeros((BATCH, blemishes.CHANNELS + 4, SIDE, SIDE), np.float32)
    for row, kind in zip(batch, rng.choice(list(SPOTS), BATCH, p=list(SPOTS.values())), strict=True):
        pair = max((pairs[i] for i in rng.integers(len(pairs), size=4)), key=lambda p: len(getattr(p, kind, ())) > 0)
        room, spots = np.maximum(np.array(pair.stored.shape[1:]) - SIDE, 0), getattr(pair, kind, ())
        corner = rng.choice(spots) - rng.integers(10, SIDE - 10, 2) if len(spots) else rng.integers(room + 1)
        top, left = np.clip(corner, 0, room)
        window = pair.stored[:, top : top + SIDE, left : left + SIDE][:, :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        window = window.transpose(0, 2, 1) if rng.random() < 0.5 else window
        row[:, : window.shape[1], : window.shape[2]] = window * np.float32(STEP)
        if rng.random() < FRAYED:
            fray(row, rng)
    return batch


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--kits", type=int, default=900)
    parser.add_argument("--steps", type=int, default=15000)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    args.pairs.mkdir(parents=True, exist_ok=True)
    list(in_parallel(partial(write_pairs, args.pairs), range(args.kits), args.workers))
    pairs = [Pair(pair) for path in sorted(args.pairs.glob("*.npz")) for pair in np.load(path).values()]
    network = fit(batch_of, pairs, blemishes.CHANNELS, args.steps, args.pairs / "blemishes.pt", losses, WIDTHS, review)
    blemishes.NETWORK.write_bytes(network)
