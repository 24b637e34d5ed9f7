"""Rendered pairs of scans for the registration verdict, right ones and traps alike.

python benchmarks/scan_pairs.py MESHES [--count 500] [--seed 0] [--kinds packs]   # says how the verdict fares
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import snugfit
from snugfit.cell.workers import in_parallel
from snugfit.datasets.meshes import KINECT, RADIUS, photograph, read_mesh
from snugfit.datasets.pairs import widened
from snugfit.datasets.solids import in_unit_ball, samples, variant
from snugfit.geometry.poses import apply, frame_about, invert, rigid
from snugfit.synthetic.mesh import Mesh, grid_faces, join, table

# Boxes, cans and bottles; other things; views that share little; and three kinds for which no pose is right.
KINDS = ("packs", "things", "apart", "larger", "mirrored", "unrelated")
RIGHT = 0.03  # Of the diagonal, as a mean over the source's points.


class Case(NamedTuple):
    kind: str
    source: snugfit.Scan
    target: snugfit.Scan
    truth: np.ndarray | None

    def error(self, T: np.ndarray) -> float:
        points = self.source.points[:: 1 + len(self.source.points) // 500]
        if self.truth is None:
            return np.inf
        size = np.ptp(np.quantile(points @ np.linalg.eigh(np.cov(points.T))[1], [0.01, 0.99], axis=0), axis=0)
        return np.linalg.norm(apply(T, points) - apply(self.truth, points), axis=1).mean() / np.linalg.norm(size)


def pack(rng: np.random.Generator) -> Mesh:
    """A box, a can or a bottle, a little dented."""
    kind, angles = rng.integers(3), np.arange(48) * np.pi / 24
    width, depth = rng.uniform(0.2, 0.5) * np.array([1, rng.uniform(0.25, 1)])
    if kind == 0:
        bevel, power = rng.uniform(0.002, 0.02), rng.uniform(0.03, 0.15)
        rings = [(0, 0, 0), (0, 1 - 3 * bevel, 0), *((z, 1, 0) for z in np.linspace(bevel, 1 - bevel, 8))]
        rings += [(1, 1 - 3 * bevel, 0), (1, 0, 0)]
    elif kind == 1:
        depth, power, sunk = width, 1.0, rng.uniform(0, 0.04)
        rings = [(0, 0, 0), (0, 1, 0), (0.03, 1, 0), (0.04, 0.97, 0), (0.96, 0.97, 0), (0.97, 1, 0), (1, 1, 0)]
        rings += [(1, 0.93, 0), (1 - sunk, 0.92, 0), (1 - sunk, 0, 0)]
    else:
        width, depth = (0.65 * width, 0.65 * (width if rng.random() < 0.4 else depth))
        power, neck, shoulder = rng.uniform(0.4, 1), rng.uniform(0.3, 0.7), rng.uniform(0.55, 0.78)
        body = [(z, 1 - rng.uniform(0, 0.1), 0) for z in np.linspace(0.03, shoulder, 5)]
        rings = [(0, 0, 0), (0, 0.85, 0), *body, (shoulder + 0.06, 0.8, 0.3), (0.88, neck, 1), (1, neck, 1), (1, 0, 1)]
    z, size, roundness = np.array(rings).T[:, :, None]
    x, y = (np.sign(wave) * np.abs(wave) ** power for wave in (np.cos(angles), np.sin(angles)))
    x = size * width * ((1 - roundness) * x + roundness * np.cos(angles))
    y = size * ((1 - roundness) * depth * y + roundness * min(width, 1.5 * depth) * np.sin(angles))
    vertices = np.dstack([x, y, z * (rng.uniform(0.4, 1.3) if kind < 2 else 1) + 0 * x])
    vertices += np.sin(vertices @ rng.normal(0, 5, (3, 6))) @ rng.normal(0, rng.uniform(0, 0.002), (6, 3))
    return in_unit_ball(Mesh.of(vertices, grid_faces(np.ones(x.shape, bool), wrap=True)))


@lru_cache(256)
def is_handed(mesh: Mesh) -> bool:
    """Whether a tenth of it stays clearly off its mirror image, about every plane that holds a principal axis."""
    points = samples(mesh, 8000, np.random.default_rng(0))
    points = (points - points.mean(0)) @ np.linalg.eigh(np.cov(points.T))[1]
    tree, few, angles = cKDTree(points), points[:300], np.radians(np.arange(0, 180, 5))
    ring = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    images = (few - 2 * np.outer(few @ n, n) for shift in range(3) for n in np.roll(ring, shift, axis=1))
    return all(np.mean(tree.query(image, distance_upper_bound=0.05)[0] > 0.05) > 0.1 for image in images)


@cache
def meshes_in(folder: Path) -> list[Mesh]:
    return [in_unit_ball(read_mesh(file)) for file in sorted(folder.glob("*.ply"))]


def make_case(folder: Path, kind: str, seed: int, number: int) -> Case:
    rng, meshes = np.random.default_rng([seed, KINDS.index(kind), number]), meshes_in(folder)

    def thing() -> Mesh:
        if kind == "packs":
            return pack(rng)
        mesh = variant(meshes, rng) if rng.random() < 0.5 else meshes[rng.integers(len(meshes))]
        return thing() if kind == "mirrored" and not is_handed(mesh) else mesh

    upright = kind == "packs" and rng.random() < 0.7
    turn = Rotation.from_euler("xz", [90 * rng.integers(2), rng.uniform(0, 360)], True) if upright else None
    first = thing()
    second = {"larger": first.vertices * 1.1, "mirrored": first.vertices * [-1, 1, 1]}.get(kind, first.vertices)
    others = (mesh for mesh in iter(thing, None) if mesh is not first)
    second = next(others) if kind == "unrelated" else replace(first, vertices=second)
    turn, fine = turn or Rotation.random(random_state=rng), rng.random() < 0.25
    focal = KINECT.focal * (rng.uniform(1.5, 2.2) if fine else rng.uniform(0.9, 1.7))
    side = 16 * int(0.25 * focal / 16 + 1)
    lens = snugfit.Camera(side, side, [[focal, 0, side / 2], [0, focal, side / 2], [0, 0, 1]])
    sensor = replace(KINECT, focal=focal, noise=rng.uniform(3e-4, 2e-3), warp=0.0)
    sensor = (
        replace(sensor, noise=rng.uniform(2e-5, 2e-4), wander_px=0.1, blur_px=0.2, depth_step=1e-5) if fine else sensor
    )
    loose, grounded = int(rng.integers(1, 4)) * (rng.random() < 0.2 and not fine), rng.random() < 0.6
    apart = rng.uniform(80, 140) if kind == "apart" else rng.uniform(5, 100 if kind in KINDS[:2] else 50)
    height, views, poses = rng.uniform(15, 55), [], []
    for mesh, azimuth in zip((first, second)[:: rng.choice([-1, 1])], (0, apart), strict=True):
        vertices = turn.apply(RADIUS * mesh.vertices)
        ground = [table().placed(rigid(np.eye(3), [0, 0, vertices[:, 2].min()]))] * grounded
        towards = Rotation.from_euler("yz", [-height - rng.uniform(-12, 12), azimuth], True).apply([1.0, 0, 0])
        T = invert(rigid(frame_about(-towards, rng.normal(size=3)), towards * rng.uniform(0.75, 1.1)))
        depth, bodies = photograph(join([replace(mesh, vertices=vertices), *ground]).placed(T), lens, sensor, rng)
        mask = widened(bodies == 0, loose) & (depth > 0)
        if mask.sum() < 200:
            return make_case(folder, kind, seed, number + 10**6)
        points = snugfit.Frame(depth, lens).scan(mask).points
        along = points[:, :2] @ rng.normal(size=2)
        points = points[along >= np.quantile(along, rng.uniform(0.05, 0.4) * (rng.random() < 0.25))]  # Occluded.
        views.append(snugfit.Scan(points, None if fine and number % 2 else np.zeros(3)))
        poses.append(T)
    return Case(kind, *views, poses[1] @ invert(poses[0]) if kind in KINDS[:3] else None)


def _outcome(folder: Path, seed: int, job: tuple[str, int]) -> tuple[str, bool, bool]:
    case = make_case(folder, job[0], seed, job[1])
    result = snugfit.register(case.source, case.target)
    return case.kind, case.error(result.T_target_source) < RIGHT, result.verdict == "confident"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("meshes", type=Path)
    parser.add_argument("--count", type=int, default=500, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    args = parser.parse_args()
    jobs, counts = [(kind, n) for kind in args.kinds for n in range(args.count)], defaultdict(Counter)
    for kind, right, sure in in_parallel(partial(_outcome, args.meshes, args.seed), jobs, args.workers):
        counts[kind].update(right=int(right), sure=int(sure and right), unsafe=int(sure and not right))
    for kind, row in counts.items():
        print(f"{kind:10} right {row['right']}, of them confident {row['sure']}; confidently wrong {row['unsafe']}")
