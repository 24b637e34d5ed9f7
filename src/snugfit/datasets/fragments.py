"""3DMatch: fragments of rooms, and a gt.log that says how they overlap."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from snugfit.datasets.pairs import Group, Shard, nearly_rigid
from snugfit.errors import InputError
from snugfit.files import PathLike, reading
from snugfit.geometry.poses import Pose
from snugfit.sensing.scan import Scan
from snugfit.sensing.scan_files import read_scan

MOST_POINTS = 40_000  # Of a fragment, so that a whole scene fits in memory.


def fragment_shards(logs: list[Path]) -> list[Shard]:
    return [partial(_scene_groups, log) for log in logs]


def read_log(path: PathLike) -> Iterator[tuple[int, int, Pose]]:
    """Entries (i, j, T), where T maps fragment j into fragment i."""
    with reading(path, "a gt.log") as file:
        words = file.read_text(encoding="utf-8-sig").split()
        if len(words) % 19:
            raise InputError(f"{file} is cut off or damaged: each entry is three integers and a 4x4 matrix")
        entries = [(int(i), int(j), T) for i, j, _, *T in np.reshape(words, (-1, 19)).tolist()]
    for i, j, T in entries:
        yield i, j, nearly_rigid(np.reshape(T, (4, 4)), f"entry {i} {j} of {file}")


def _scene_groups(log: Path) -> list[Group]:
    """Fragments lie beside the log or, as published, in the folder of the same name without "-evaluation"."""
    scene = log.resolve().parent
    name = scene.name.removesuffix("-evaluation")
    files = {
        int(named[1]): file
        for file in sorted([*(scene.parent / name).glob("cloud_bin_*"), *scene.glob("cloud_bin_*")])
        if (named := re.fullmatch(r"cloud_bin_(\d+)\.(ply|npy|pcd)", file.name))
    }
    entries = [(i, j, T) for i, j, T in read_log(log) if i in files and j in files]
    if not entries:
        return []
    numbers, pairs = np.unique([(j, i) for i, j, _ in entries], return_inverse=True)
    clouds = (read_scan(files[number]).points for number in numbers)
    views = [Scan(points[:: 1 + len(points) // MOST_POINTS], np.zeros(3)) for points in clouds]
    return [Group(name, views, list(map(str, numbers)), pairs.reshape(-1, 2), np.array([T for *_, T in entries]))]
