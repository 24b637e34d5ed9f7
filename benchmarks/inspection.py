"""How often `check` passes a faulty kit or fails a good one, on rendered scenes.

Each kit is taught from one disassembly, then checked at new poses: good ones, whose parts lie anywhere within their
clearance, and ones with one planted fault in a part that the camera can see.
"""

import argparse
import time
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from shapely import affinity

import snugfit
from snugfit.datasets.episodes_rendered import render_episode
from snugfit.geometry.poses import lifted, planar, rigid
from snugfit.synthetic.mesh import Mesh
from snugfit.synthetic.render import SENSORS, render
from snugfit.synthetic.solids import flat_solid
from snugfit.synthetic.world import World, lay_out, make_kits

KINDS = ("board", "printed", "tray", "layers", "blister")
FAULTS = {  # And the states that name each one fairly.
    "missing": ["missing"],
    "raised by 3 mm": ["raised"],
    "one side up by 5 mm": ["raised"],
    "15% smaller": ["wrong part"],
    "4 mm thinner": ["wrong part"],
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
    else:
        scale = [0.85, 0.85, 1] if fault == "15% smaller" else [1, 1, 1 - 0.004 / solid.height]
        mesh: Mesh = replace(solid.mesh, vertices=solid.mesh.vertices * scale)
        world.parts[index] = replace(solid, mesh=mesh)


def jostled(kits: list, rng: np.random.Generator) -> World:
    world = lay_out(kits, rng, filled=True)
    for index, solid in enumerate(world.parts):
        room = kits[0].clearance * (0.9 if solid.flat else 0.3)
        share, way = rng.random(), rng.uniform(0, 7)
        shift, turn = share * room * np.array([np.cos(way), np.sin(way)]), (1 - share) * room / solid.radius
        world.T_world_parts[index] = world.T_world_parts[index] @ lifted(planar(*shift, rng.uniform(-turn, turn)))
    return world


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kits", type=int, default=20, help="for each camera; each gives 5 good and 5 faulty scenes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="name each mistake")
    args = parser.parse_args()
    counts, seconds = defaultdict(Counter), []
    for number, (name, sensor) in enumerate(SENSORS.items()):
        for kit in range(args.kits):
            rng, kind = np.random.default_rng([args.seed, number, kit]), KINDS[kit % len(KINDS)]
            kits = make_kits(kind, rng, sensor.clearance)
            taught = lay_out(kits, rng)
            frames = render_episode(taught, sensor, rng).frames
            recipe = snugfit.teach(frames)
            faults = list(FAULTS)[: 7 if kind == "printed" else 5]
            for fault in ["none"] * 5 + list(rng.permutation(faults[-5:] if kind == "printed" else faults)):
                world = jostled(kits, rng)
                world.shades = tuple(rng.uniform(0.75, 1.2) * np.array(taught.shades))  # The light changes.
                if fault != "none":
                    plant(world, fault, rng.choice([i for i in range(len(world.parts)) if not world.pinned(i)]), rng)
                frame = render(world, sensor, frames[0].camera, rng)
                start = time.perf_counter()
                result = snugfit.check(frame, recipe)
                seconds.append(time.perf_counter() - start)
                right = result.passed == (fault == "none")
                named = right and (fault == "none" or any(slot.state in FAULTS[fault] for slot in result.slots))
                counts[name, fault].update(scenes=1, wrong=not right, named=named)
                if args.verbose and not named:
                    print(
                        name, kit, kind, fault, "WRONG" * (not right), [s.reason for s in result.slots if not s.passed]
                    )
    print(f"{'camera':12}{'fault':22}{'scenes':>7}{'wrong verdict':>15}{'named rightly':>15}")
    for (name, fault), row in sorted(counts.items()):
        print(f"{name:12}{fault:22}{row['scenes']:7}{row['wrong']:15}{row['named']:15}")
    print(f"median time {1000 * np.median(seconds):.0f} ms")


if __name__ == "__main__":
    main()
