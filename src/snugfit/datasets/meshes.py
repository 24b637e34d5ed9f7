"""Pairs made from meshes: as a depth camera sees them, or by the supplement's ModelNet40 protocol."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from snugfit.datasets.pairs import LEAST_POINTS, Group, Selection, Shard, paired, widened
from snugfit.datasets.solids import in_unit_ball, is_symmetric, samples, variant
from snugfit.errors import InputError
from snugfit.geometry.poses import Array, Pose, apply, frame_about, invert, rigid
from snugfit.sensing.camera import Camera
from snugfit.sensing.frame import Frame
from snugfit.sensing.scan import Scan
from snugfit.sensing.scan_files import read_scan
from snugfit.synthetic.mesh import Mesh, join, table
from snugfit.synthetic.raycast import cast
from snugfit.synthetic.render import Sensor, sense

KINECT = Sensor(640, 480, 570.0, 0.9, 0.075, 0.0012, 0.6, 0.5, 0.0005, 0.001)
VIEWS = 12  # Of one shape, or as many sampled pairs.
RADIUS = 0.08  # Metres. Every shape is scaled to this for the camera, since a folder's unit is unknown.
VARIANTS_A_SHARD = 25
CACHED_MESHES = 128
SAMPLED, KEPT, NOISE, MOST_NOISE, MOST_TURN_DEG, MOST_SHIFT = 1024, 768, 0.01, 0.05, 45.0, 0.5  # The supplement's.
# A shape's sampled pairs, and how often each is listed. Easy pairs teach the hard ones faster than those do alone.
MIXED = [("independent", 2)] * 4 + [("renoised", 6), ("modelnet", 6)] * 2

_LENS = Camera(128, 128, np.array([[KINECT.focal, 0, 63.5], [0, KINECT.focal, 63.5], [0, 0, 1]]))


def mesh_shards(files: Sequence[Path], selection: Selection) -> list[Shard]:
    shards: list[Shard] = [partial(_from_file, file, index, selection) for index, file in enumerate(files)]
    for first in range(0, selection.variants, VARIANTS_A_SHARD):
        parents = np.random.default_rng([selection.seed, first]).permutation(len(files))[:VARIANTS_A_SHARD]
        numbers = range(first, min(first + VARIANTS_A_SHARD, selection.variants))
        shards.append(partial(_from_variants, [files[i] for i in parents], numbers, selection))
    return shards


def read_mesh(path: Path) -> Mesh:
    scan = read_scan(path)
    if scan.faces is None or not np.cross(*np.diff(scan.points[scan.faces.T], axis=0)).any():
        raise InputError(f"{path} has no faces with any area, and pairs are made from meshes")
    return Mesh.of(scan.points, scan.faces)


def photograph(scene: Mesh, camera: Camera, sensor: Sensor, rng: np.random.Generator) -> tuple[Array, Array]:
    """Noisy depth of a scene given in the camera's frame, and the body that each pixel truly shows, or -1."""
    exact, face = cast(scene, camera, np.eye(4))
    return sense(scene, exact, face, sensor, camera, rng)[0], np.where(face < 0, -1, scene.bodies[face])


def mesh_groups(name: str, mesh: Mesh, selection: Selection, rng: np.random.Generator) -> list[Group]:
    """`mesh` fills the unit ball."""
    if selection.protocol == "mixed":
        seen, sampled = _seen(name, mesh, selection, rng), _sampled(name, mesh, [kind for kind, _ in MIXED], rng)
        listed = np.repeat(np.arange(len(MIXED)), [times for _, times in MIXED])
        return [seen, replace(sampled, pairs=sampled.pairs[listed], truths=sampled.truths[listed])]
    if selection.protocol in (None, "camera"):
        return [_seen(name, mesh, selection, rng)]
    return [_sampled(name, mesh, [str(selection.protocol)] * VIEWS * selection.per_view, rng)]


@lru_cache(CACHED_MESHES)
def _unit_mesh(path: Path, _changed: int) -> Mesh:
    return in_unit_ball(read_mesh(path))


def _load(path: Path) -> Mesh:
    return _unit_mesh(path, path.stat().st_mtime_ns if path.exists() else 0)


def _from_file(path: Path, index: int, selection: Selection) -> list[Group]:
    mesh = _load(path)
    if selection.skip_symmetric and is_symmetric(mesh):
        return []
    return mesh_groups(path.stem, mesh, selection, np.random.default_rng([selection.seed, 0, index]))


def _from_variants(files: list[Path], numbers: range, selection: Selection) -> list[Group]:
    meshes, groups = [_load(file) for file in files], []
    for number in numbers:
        rng = np.random.default_rng([selection.seed, 1, number])
        groups += mesh_groups(f"variant{number}", variant(meshes, rng), selection, rng)
    return groups


def _seen(name: str, mesh: Mesh, selection: Selection, rng: np.random.Generator) -> Group:
    """Views from one side, above a table half of the time."""
    vertices = Rotation.random(random_state=rng).apply(RADIUS * mesh.vertices)
    ground = [table().placed(rigid(np.eye(3), [0, 0, vertices[:, 2].min()]))] if rng.random() < 0.5 else []
    scene = join([replace(mesh, vertices=vertices), *ground])
    sensor = replace(KINECT, noise=rng.uniform(3e-4, 2e-3), warp=0.0)  # So small an image would shift, not bend.
    loose_px = selection.loose_px or (rng.integers(1, 4) if selection.protocol == "mixed" and rng.random() < 0.3 else 0)
    views, poses, height, roll = [], [], rng.uniform(25, 55), rng.uniform(0, 30)
    for _ in range(VIEWS):
        T_camera_object = invert(_viewpoint(height, roll, rng))
        depth, bodies = photograph(scene.placed(T_camera_object), _LENS, sensor, rng)
        mask = widened(bodies == 0, int(loose_px)) & (depth > 0)
        if np.count_nonzero(mask) >= 2 * LEAST_POINTS:
            scan = Frame(depth, _LENS).scan(mask)
            views.append(Scan(_occluded(scan.points, rng), scan.viewpoint) if rng.random() < 0.2 else scan)
            poses.append(T_camera_object)
    pairs, truths = paired(np.reshape(poses, (-1, 4, 4)), selection.per_view, selection.max_angle_deg, rng)
    return Group(name, views, [str(i) for i in range(len(views))], pairs, truths)


def _viewpoint(height_deg: float, roll_deg: float, rng: np.random.Generator) -> Pose:
    azimuth, elevation, roll = np.radians([0, height_deg, 0] + rng.uniform(-1, 1, 3) * [60, 22, roll_deg])
    towards = np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
    across = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    right = np.cos(roll) * across + np.sin(roll) * np.cross(towards, across)
    return rigid(frame_about(-towards, right), towards * rng.uniform(0.72, 1.1))


def _occluded(points: Array, rng: np.random.Generator) -> Array:
    """Without up to 30% of them, at one side of the image."""
    along = points[:, :2] @ rng.normal(size=2)
    return points[along >= np.quantile(along, rng.uniform(0.05, 0.3))]


def _sampled(name: str, mesh: Mesh, kinds: list[str], rng: np.random.Generator) -> Group:
    """The target is the source again, or its points with other noise, or another sampling and crop."""
    views, truths = [], []
    for kind, drawn in zip(kinds, samples(mesh, 2 * SAMPLED * len(kinds), rng).reshape(-1, 2, SAMPLED, 3), strict=True):
        part = _cropped(drawn[0], rng)
        source = _noisy(part, rng)
        target = source if kind == "modelnet" else _noisy(part if kind == "renoised" else _cropped(drawn[1], rng), rng)
        turn = Rotation.from_euler("zyx", rng.uniform(0, MOST_TURN_DEG, 3), degrees=True)
        truths.append(rigid(turn.as_matrix(), rng.uniform(-MOST_SHIFT, MOST_SHIFT, 3)))
        views += [Scan(source), Scan(apply(truths[-1], target[rng.permutation(KEPT)]))]
    pairs = np.arange(len(views)).reshape(-1, 2)
    return Group(name, views, [str(i) for i in range(len(views))], pairs, np.array(truths))


def _cropped(points: Array, rng: np.random.Generator) -> Array:
    """Those nearest to a far point in a random direction."""
    return points[np.sort(np.argsort(points @ rng.normal(size=3))[:KEPT])]


def _noisy(points: Array, rng: np.random.Generator) -> Array:
    return points + rng.normal(0, NOISE, points.shape).clip(-MOST_NOISE, MOST_NOISE)
