"""How often `check` passes a faulty kit or fails a good one, on rendered scenes.

Each kit is taught from one disassembly, then checked at new poses: good ones, whose parts lie anywhere within their
clearance, and ones with one planted fault in a part that the camera can see.
"""

import argparse
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from judge_cameras import judge_camera
from shapely import affinity

import snugfit
from snugfit.cell.workers import in_parallel
from snugfit.geometry.poses import lifted, planar, rigid
from snugfit.synthetic import shapes
from snugfit.synthetic.blocks import moved
from snugfit.synthetic.mesh import Mesh
from snugfit.synthetic.render import SENSORS, render
from snugfit.synthetic.solids import INK, Solid, flat_solid
from snugfit.synthetic.world import NoRoomError, World, lay_out, make_kits

KINDS = ("board", "printed", "tray", "layers", "blister")
CAMERAS = SENSORS | {"stereo": replace(SENSORS["consumer"], baseline=0.028, noise=0.0004, blur_px=1.0, stereo_window=7)}
FAULTS = {  # And the states that name each one fairly.
    "missing": ["missing"],
    "raised by 3 mm": ["raised"],
    "one side up by 5 mm": ["raised"],
    "15% smaller": ["wrong part"],
    "4 mm thinner": ["wrong part"],
    "nut on a part": ["foreign", "wrong part", "raised"],
    "nut between slots": [],
    "corner broken off": ["damaged", "wrong part"],
    "8 mm hole": ["damaged", "wrong part"],
    "turned": ["turned"],
    "print missing": ["wrong part"],
}


def plant(world: World, fault: str, index: int, rng: np.random.Generator) -> None:
    solid, T = world.parts[index], world.T_world_parts[index]
    if fault == "missing":
        world.T_world_parts[index] = None
    elif fault == "raised by 3 mm":
        world.T_world_parts[index] = rigid(np.eye(3), [0, 0, 0.003]) @ T
    elif fault == "one side up by 5 mm":
        turn = lifted(planar(0, 0, rng.uniform(0, 7)))
        low, _, high, _ = affinity.affine_transform(solid.area, [*turn[:2, :2].ravel(), 0, 0]).bounds
        sin = 0.005 / (high - low)
        tip = rigid([[np.sqrt(1 - sin**2), 0, -sin], [0, 1, 0], [sin, 0, np.sqrt(1 - sin**2)]], [0, 0, -sin * low])
        world.T_world_parts[index] = T @ turn.T @ tip @ turn
    elif fault == "turned":
        turns = (
            angle
            for angle in (180, 120, 90)
            if affinity.rotate(solid.area, angle, (0, 0)).within(solid.area.buffer(5e-4))
        )
        world.T_world_parts[index] = T @ lifted(planar(0, 0, np.radians(next(turns))))
    elif fault == "print missing":
        world.parts[index] = flat_solid(solid.area, solid.height)
    elif fault.startswith("nut"):
        drop_nut(world, moved(solid.area, T).buffer(-0.005) if fault == "nut on a part" else None, rng)
    elif fault == "8 mm hole":
        world.parts[index] = without(solid, somewhere(solid.area.buffer(-0.0065), rng).buffer(0.004))
    elif fault == "corner broken off":
        world.parts[index] = without(solid, corner_of(solid.area, 0.01, rng))
    else:
        scale = [0.85, 0.85, 1] if fault == "15% smaller" else [1, 1, 1 - 0.004 / solid.height]
        mesh: Mesh = replace(solid.mesh, vertices=solid.mesh.vertices * scale)
        world.parts[index] = replace(solid, mesh=mesh)


def corner_of(area: shapely.Geometry, side: float, rng: np.random.Generator) -> shapely.Geometry:
    """As much as a square loses with this much of two sides, bitten out or snapped off as far back."""
    tip, middle = np.array(max(area.exterior.coords, key=partial(np.dot, rng.normal(size=2)))), area.centroid.coords[0]
    beyond = rng.choice([0, 0.02])
    centre = shapely.Point(tip + beyond * (tip - middle) / np.linalg.norm(tip - middle))
    cuts = (centre.buffer(beyond + depth) for depth in np.arange(0.7 * side if beyond else 0.004, 0.1, 0.0002))
    return next(cut for cut in cuts if (area & cut).area > min(side**2, area.area) / 2)


def without(solid: Solid, cut: shapely.Geometry) -> Solid:
    """A prism keeps what is left of its print."""
    rest, mesh = max(shapely.get_parts(solid.area - cut), key=shapely.area), solid.mesh
    ink = shapely.union_all(shapely.polygons(mesh.vertices[mesh.faces[mesh.shades == INK]][..., :2])) & rest
    return flat_solid(rest, solid.height, ink if ink.area else None)


def somewhere(area: shapely.Geometry, rng: np.random.Generator) -> shapely.Point:
    points = shapely.points(rng.uniform(area.bounds[:2], area.bounds[2:], (2000, 2)))
    return points[shapely.within(points, area)][0]


def drop_nut(world: World, onto: shapely.Geometry | None, rng: np.random.Generator) -> None:
    """An M8 nut, 13 mm across. Unless it goes `onto` an area, it lies on the kit, as far from the parts as it can."""
    if onto is None:
        parts = shapely.union_all([moved(solid.area, T) for _, solid, T in world.present()])
        kit = moved(world.kits[0].area, world.T_world_kits[0]).buffer(-0.003)
        onto = next(free for room in (0.009, 0.006, 0.003, 0) if (free := kit - parts.buffer(room)).area > 0.01**2)
    nut = flat_solid(shapes.polygon(6, 0.0075).area - shapely.Point(0, 0).buffer(0.0034), 0.0065)
    T = lifted(planar(*somewhere(onto, rng).coords[0], rng.uniform(0, 7)), 0.1)
    T[2, 3] -= world.gap_below(nut, T)
    world.parts.append(nut)
    world.T_world_parts.append(T)


def jostle(solid: Solid, clearance: float, rng: np.random.Generator) -> np.ndarray:
    """A motion of a part within its pocket."""
    room, share, way = clearance * (0.9 if solid.flat else 0.3), rng.random(), rng.uniform(0, 7)
    shift, turn = share * room * np.array([np.cos(way), np.sin(way)]), (1 - share) * room / solid.radius
    return lifted(planar(*shift, rng.uniform(-turn, turn)))


def disassembly(world: World, shoot, rng: np.random.Generator) -> list[snugfit.Frame]:
    """The full kit, and a frame after each part is set down beside it."""
    world.fill()
    frames = [shoot(world.mesh())]
    for part in reversed(range(len(world.parts))):
        world.T_world_parts[part] = None
        with suppress(NoRoomError):
            world.T_world_parts[part] = world.free_pose(part, rng)
        frames.append(shoot(world.mesh()))
    return frames


def try_kit(judge: Path | None, seed: int, number: int) -> list[tuple[str, str, bool, bool, str]]:
    """For each scene: the camera, the fault, whether the verdict is wrong and the fault named, and what was said."""
    rng, kind = np.random.default_rng([seed, number]), KINDS[number % len(KINDS)]
    name, sensor = list(CAMERAS.items())[number % len(CAMERAS)]
    kits = make_kits(kind, rng, sensor.clearance)
    taught = lay_out(kits, rng)
    own = partial(render, sensor=sensor, camera=sensor.mounted(rng), seed=rng)
    shoot = judge_camera(judge, name, rng) if judge else own
    try:
        recipe, rows = snugfit.teach(disassembly(taught, shoot, rng)), []
    except snugfit.InputError as error:
        return [(name, "not taught", True, False, f"{number} {kind}: {error}")]
    faults = list(FAULTS)[: {"printed": None, "tray": -4}.get(kind, -2)]
    for fault in ["none"] * 5 + list(rng.permutation(faults)[:5]):
        world = lay_out(kits, rng, filled=True)
        world.T_world_parts = [T @ jostle(solid, sensor.clearance, rng) for _, solid, T in world.present()]
        world.shades = tuple(rng.uniform(0.75, 1.2) * np.array(taught.shades))  # The light changes.
        if fault != "none":
            plant(world, fault, rng.choice([i for i in range(len(world.parts)) if not world.pinned(i)]), rng)
        result = snugfit.check(shoot(world.mesh()), recipe)
        right = result.passed == (fault == "none")
        named = right and (not FAULTS.get(fault) or any(slot.state in FAULTS[fault] for slot in result.slots))
        said = [slot.reason for slot in result.slots if not slot.passed] or result.reason
        rows.append((name, fault, not right, named, f"{number} {kind}: {said}"))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kits", type=int, default=60, help="each gives 5 good and 5 faulty scenes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--judge", type=Path, help="a folder with kit_camera.py, whose cameras replace snugfit's own")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    counts = defaultdict(Counter)
    for rows in in_parallel(partial(try_kit, args.judge, args.seed), range(args.kits), args.workers):
        for name, fault, wrong, named, said in rows:
            for key in (name, "all"):
                counts[key, fault if key == "all" or fault in ("none", "not taught") else "any"].update(
                    scenes=1, wrong=wrong, named=named
                )
            if wrong:
                print(f"{name}, {fault}: kit {said}")
    print(f"{'camera':12}{'fault':22}{'scenes':>7}{'wrong verdict':>15}{'named rightly':>15}")
    for (name, fault), row in sorted(counts.items()):
        print(f"{name:12}{fault:22}{row['scenes']:7}{row['wrong']:15}{row['named']:15}")


if __name__ == "__main__":
    main()
