"""Pairs of scans whose true motion is known, as every registration set's reader gives them."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from snugfit.errors import InputError
from snugfit.files import PathLike, reading, write_atomically
from snugfit.geometry.poses import Array, Pose, apply, as_numbers, as_pose
from snugfit.sensing.scan import Scan

PROTOCOLS = ("camera", "modelnet", "renoised", "independent", "mixed")
LEAST_POINTS = 100  # A view with fewer shows too little to be paired.
STRETCH = 0.02  # Published poses are up to half a percent short of rigid.
VERSION = 1


@dataclass(frozen=True)
class Selection:
    """Which pairs to take from a set. Each reader uses the fields that concern it."""

    split: str = "test"  # The folder of a BOP set or of ModelNet40.
    protocol: str | None = None  # How meshes become pairs; by default "modelnet" for ModelNet40, or else "camera".
    per_view: int = 1  # Partners drawn for each view.
    max_angle_deg: float = 60.0  # Between the recorded poses of a pair.
    render: bool = False  # Render a BOP set's depth from its models and poses.
    loose_px: int = 0  # Widen masks by this much.
    depth_scale: float | None = None  # Of a depth sequence whose camera file states none.
    seed: int = 0
    only: tuple[int, ...] = ()  # BOP object ids.
    leave_out: tuple[int, ...] = ()
    variants: int = 0  # Shapes generated from a folder of meshes, besides the meshes themselves.
    skip_symmetric: bool = False

    def __post_init__(self) -> None:
        if self.protocol not in (None, *PROTOCOLS):
            raise InputError(f"protocol must be one of {', '.join(PROTOCOLS)}, not {self.protocol!r}")
        if min(self.per_view - 1, self.loose_px, self.variants, self.seed) < 0 or self.loose_px > 100:
            raise InputError("per-view must be 1 or more, loose-px from 0 to 100, and variants and seed 0 or more")
        if not 0 < self.max_angle_deg <= 180:
            raise InputError(f"max-angle-deg must be above 0 and at most 180, not {self.max_angle_deg}")


class Sighting(NamedTuple):
    """Where a BOP set's object is in one image."""

    scene: int
    image: int
    object: int
    T_camera_model: Pose  # Metres.


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    group: str
    source: Scan
    target: Scan
    truth: Pose  # T_target_source.
    points: Array  # For ADD, in the source's frame: the object's model, or else the source itself.
    sightings: tuple[Sighting, Sighting] | None


@dataclass(frozen=True, eq=False)
class Group:
    """Views of one object or scene, and pairs among them."""

    name: str
    views: Sequence[Scan]
    labels: Sequence[str]
    pairs: Array  # (K, 2) indices of source and target.
    truths: Array  # (K, 4, 4) T_target_source.
    model: Array | None = None
    sightings: Sequence[Sighting] = ()

    def cases(self) -> Iterator[Case]:
        for (i, j), truth in zip(self.pairs, self.truths, strict=True):
            seen = (self.sightings[i], self.sightings[j]) if self.sightings else None
            points = apply(seen[0].T_camera_model, self.model) if seen and self.model is not None else None
            name, source = f"{self.name}/{self.labels[i]}-{self.labels[j]}", self.views[i]
            yield Case(name, self.name, source, self.views[j], truth, source.points if points is None else points, seen)


Shard = Callable[[], list[Group]]  # A piece of a set that fits in memory, and that any process can load.


def nearly_rigid(value: object, name: str) -> Pose:
    """A published 4x4 pose, with its slight stretch removed."""
    T = as_numbers(value, name)
    if T.shape == (4, 4):
        u, stretch, vt = np.linalg.svd(T[:3, :3])
        T[:3, :3] = u @ vt if np.abs(stretch - 1).max() < STRETCH else T[:3, :3]
    return as_pose(T, name)


def paired(T_view_object: Array, per_view: int, max_angle_deg: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Pairs and their truths: for each target, up to `per_view` sources drawn from the views within the angle."""
    turns, pairs = Rotation.from_matrix(T_view_object[:, :3, :3]).as_quat(), []
    for j, turn in enumerate(turns):
        near = np.flatnonzero(np.abs(turns @ turn) >= np.cos(np.radians(max_angle_deg) / 2) - 1e-12)
        pairs += [(i, j) for i in rng.permutation(near[near != j])[:per_view]]
    sources, targets = np.array(pairs, int).reshape(-1, 2).T
    truths = T_view_object[targets] @ np.linalg.inv(T_view_object[sources])
    u, _, vt = np.linalg.svd(truths[:, :3, :3])
    truths[:, :3, :3] = u @ vt
    return np.column_stack([sources, targets]), truths


def widened(mask: Array, pixels: int) -> Array:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1,) * 2)
    return cv2.dilate(mask.astype(np.uint8), disc) > 0


def read_pair_file(path: PathLike) -> list[Group]:
    """An .npz of `pairs` (K, 2), `T_target_source` (K, 4, 4), clouds `view0`... and optionally `sensor_at_origin`."""
    with reading(path, "a file of pairs") as file, np.load(file, allow_pickle=False) as stored:
        if not {"pairs", "T_target_source"} <= set(stored):
            raise InputError(f"{file} must hold the arrays pairs, T_target_source and view0, view1 and so on")
        if stored.get("version", VERSION) > VERSION:
            raise InputError(f"{file} is from a newer snugfit: upgrade to read it")
        listed, poses = stored["pairs"], stored["T_target_source"]
        if listed.dtype.kind not in "iu" or listed.shape != (len(poses), 2):
            raise InputError(f"{file} must have two view numbers in pairs for each pose in T_target_source")
        numbers, pairs = np.unique(listed, return_inverse=True)
        if missing := [number for number in numbers if f"view{number}" not in stored]:
            raise InputError(f"{file} names view{missing[0]}, but does not hold it")
        eye = np.zeros(3) if stored.get("sensor_at_origin", False) else None
        views = [Scan(stored[f"view{number}"], eye) for number in numbers]
        truths = np.array([nearly_rigid(T, f"a pose in {file}") for T in poses])
        return [Group(file.stem, views, list(map(str, numbers)), pairs.reshape(-1, 2), truths)]


def write_pair_file(cases: Sequence[Case], path: PathLike) -> None:
    """The cases in order, for a method that runs elsewhere. Views that pairs share are stored once."""
    views = list({id(scan): scan for case in cases for scan in (case.source, case.target)}.values())
    numbers, stream = {id(scan): number for number, scan in enumerate(views)}, io.BytesIO()
    arrays: dict = {f"view{number}": scan.points for number, scan in enumerate(views)}
    np.savez(
        stream,
        version=VERSION,
        pairs=[(numbers[id(case.source)], numbers[id(case.target)]) for case in cases],
        T_target_source=[case.truth for case in cases],
        sensor_at_origin=all(scan.viewpoint is not None and not scan.viewpoint.any() for scan in views),
        **arrays,
    )
    write_atomically(path, stream.getvalue())
