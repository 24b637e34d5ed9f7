"""Telling what kind of registration set a path holds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from snugfit.datasets.bop import bop_shards
from snugfit.datasets.fragments import fragment_shards
from snugfit.datasets.meshes import mesh_shards
from snugfit.datasets.pairs import Case, Selection, Shard, read_pair_file
from snugfit.datasets.sequences import depth_files, sequence_shards
from snugfit.errors import InputError
from snugfit.files import PathLike
from snugfit.sensing.scan_files import MESHES

NO_PAIRS = "gives no pairs: it needs two views of an object within --max-angle-deg (for BOP without depth, --render)"


def open_pairs(path: PathLike, selection: Selection) -> list[Shard]:
    """A BOP set, 3DMatch scenes, depth sequences, ModelNet40, a folder of meshes or an .npz of pairs."""
    root = Path(path)
    if not root.exists():
        raise InputError(f"{root} does not exist")
    if any(root.glob("*/*/scene_gt.json")):
        return bop_shards(root, selection)
    if selection.only or selection.leave_out or selection.render:
        raise InputError(f"{root} is not a BOP set, so --object, --leave-out and --render do not apply")
    if not root.is_dir():
        return mesh_shards([root], selection) if root.suffix.lower() in MESHES else [partial(read_pair_file, root)]
    if logs := sorted([*root.glob("gt.log"), *root.glob("*/gt.log")]):
        return fragment_shards(logs)
    if folders := [root] if depth_files(root) else [folder for folder in sorted(root.glob("*")) if depth_files(folder)]:
        return sequence_shards(folders, selection)
    if splits := sorted({file.parent.name for name in ("train", "test") for file in root.glob(f"*/{name}/*.off")}):
        if selection.split not in splits:
            raise InputError(f"{root} has no split {selection.split!r}: give --split one of {', '.join(splits)}")
        files = sorted(root.glob(f"*/{selection.split}/*.off"))
        return mesh_shards(files, replace(selection, protocol=selection.protocol or "modelnet"))
    if files := sorted(file for file in root.rglob("*") if file.suffix.lower() in MESHES):
        return mesh_shards(files, selection)
    raise InputError(f"{root} holds no meshes, BOP scenes, gt.log or posed depth images")


def read_cases(path: PathLike, selection: Selection) -> Iterator[Case]:
    """Every pair of a set, with one piece of it in memory at a time."""
    case = None
    for shard in open_pairs(path, selection):
        for group in shard():
            for case in group.cases():
                yield case
    if case is None:
        raise InputError(f"{path} {NO_PAIRS}")
