"""Solids for registration: many made from a few, and the rule for which ones are symmetric."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from snugfit.geometry.poses import Array
from snugfit.synthetic.mesh import Mesh, grid_faces, join

SYMMETRY_TURNS_DEG = (180, 120, 90, 72)
SYMMETRY_TOLERANCE = 0.05  # Of the radius, for 95% of the surface. Two samplings of one surface differ by about 0.02.

_LATITUDES, _LONGITUDES = np.meshgrid(np.linspace(-0.5, 0.5, 13) * np.pi, np.arange(20) * np.pi / 10, indexing="ij")
_GLOBE = grid_faces(np.ones(_LATITUDES.shape, bool), wrap=True)


def in_unit_ball(mesh: Mesh) -> Mesh:
    centred = mesh.vertices - (mesh.vertices.min(0) + mesh.vertices.max(0)) / 2
    return replace(mesh, vertices=centred / np.sqrt(np.einsum("ij,ij->i", centred, centred).max()))


def samples(mesh: Mesh, count: int, rng: np.random.Generator) -> Array:
    """Independent points, uniform over the surface."""
    import trimesh

    solid = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    return np.asarray(trimesh.sample.sample_surface(solid, count, seed=int(rng.integers(2**31)))[0])


def is_symmetric(mesh: Mesh) -> bool:
    """Whether a half, third, quarter or fifth of a turn about a principal axis lays the surface on itself."""
    points = samples(in_unit_ball(mesh), 30_000, np.random.default_rng(0))
    points -= points.mean(0)
    tree, axes = cKDTree(points), np.linalg.eigh(points.T @ points)[1].T
    turns = (Rotation.from_rotvec(angle * axis, degrees=True) for angle in SYMMETRY_TURNS_DEG for axis in axes)
    gaps = (tree.query(turn.apply(points[:1000]), distance_upper_bound=SYMMETRY_TOLERANCE)[0] for turn in turns)
    return any(np.isfinite(gap).mean() > 0.95 for gap in gaps)


def variant(meshes: Sequence[Mesh], rng: np.random.Generator) -> Mesh:
    """A new shape in the unit ball: one of the meshes or a rounded block, with others stuck on, stretched and bent."""

    def piece(scanned: float) -> Mesh:
        mesh = meshes[int(rng.integers(len(meshes)))] if rng.random() < scanned else _rounded_block(rng)
        stretched = mesh.vertices * np.exp(rng.normal(0, 0.2, 3))
        return in_unit_ball(replace(mesh, vertices=Rotation.random(random_state=rng).apply(stretched)))

    pieces = [piece(0.6)]
    for _ in range(rng.integers(0, 3) if len(pieces[0].faces) != len(_GLOBE) else rng.integers(2, 8)):
        extra, host = piece(0.15), pieces[rng.integers(len(pieces)) * rng.integers(2)]
        pieces.append(replace(extra, vertices=extra.vertices * rng.uniform(0.25, 0.8) + rng.choice(host.vertices)))
    whole = in_unit_ball(join(pieces))
    waves = np.sin(whole.vertices @ rng.normal(0, 2.5, (3, 6)) + rng.uniform(0, 2 * np.pi, 6))
    return in_unit_ball(replace(whole, vertices=whole.vertices + waves @ rng.normal(0, rng.uniform(0, 0.04), (6, 3))))


def _rounded_block(rng: np.random.Generator) -> Mesh:
    """A superellipsoid: anything between a box, a cylinder and an egg."""
    up, around = np.minimum(rng.uniform(0.1, 1.6, 2), 1)
    ring, height, x, y = (
        np.sign(wave) * np.abs(wave).round(9) ** power
        for angles, power in ((_LATITUDES, up), (_LONGITUDES, around))
        for wave in (np.cos(angles), np.sin(angles))
    )
    return Mesh.of(np.dstack([ring * x, ring * y, height]) * np.exp(rng.normal(0, 0.4, 3)), _GLOBE)
