"""The folder layout of Form2Fit's published benchmark. Its pickled files are never opened."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snugfit.errors import InputError
from snugfit.files import PathLike, reading
from snugfit.geometry.poses import Array, Pose, as_pose, invert
from snugfit.sensing.images import read_image, to_gray, to_metres

PIXEL = 0.002
ORIGIN = (-0.2, 0.38)  # x and y of the first pixel.


@dataclass(frozen=True, eq=False)
class Stage:
    """The table before or after a pull. Loose parts lie in the left half."""

    gray: Array
    heights: Array  # Metres, from no particular level.
    cup: Array  # (2,) x and y of the pixel where the cup met the current part.


@dataclass(frozen=True, eq=False)
class Record:
    before: Stage
    after: Stage
    part: Array  # (N, 2) x and y of the part's pixels on the table.
    hole: Array  # Of its pixels in the kit.
    motion: Pose  # From the table into the kit.


def find_records(folder: PathLike, split: str) -> list[Path]:
    """The numbered folders of one split of a kit, or those in `folder` itself."""
    home = Path(folder) / split if (Path(folder) / split).is_dir() else Path(folder)
    found = [path.parent for path in home.glob("*/final_depth_height.png")]
    return sorted(found, key=lambda path: (len(path.name), path.name))


def read_record(folder: PathLike) -> Record:
    home = Path(folder)
    before, after = _stage(home, "init"), _stage(home, "final")
    if before.gray.shape != after.gray.shape:
        raise InputError(f"the heightmaps in {home} differ in size")
    seated, lying = (
        as_pose(_numbers(home / f"{name}_pose.txt"), f"{home / name}_pose.txt") for name in ("init", "final")
    )
    part, hole = (_pixels(home / f"curr_{name}_mask.npy", after.gray.shape) for name in ("object", "hole"))
    return Record(before, after, part, hole, seated @ invert(lying))


def _stage(home: Path, name: str) -> Stage:
    gray, depth = to_gray(read_image(home / f"{name}_color_height.png")), home / f"{name}_depth_height.png"
    heights = to_metres(read_image(depth), 0.001, str(depth))
    if heights.shape != gray.shape:
        raise InputError(f"the heightmaps in {home} differ in size")
    return Stage(gray, heights, _pixels(home / f"suction_points_{name}.txt", gray.shape)[-1])


def _numbers(path: Path) -> Array:
    with reading(path, "a table of numbers"), warnings.catch_warnings(action="error"):
        stored = np.load(path, "r", allow_pickle=False) if path.suffix == ".npy" else np.loadtxt(path, ndmin=2)
        return np.array(stored, np.float64)


def _pixels(path: Path, shape: tuple[int, ...]) -> Array:
    rows = _numbers(path)
    if rows.ndim != 2 or rows.shape[1] != 2 or not len(rows) or not ((rows >= 0) & (rows < shape)).all():
        raise InputError(f"{path} must list a row and a column for each pixel, inside the heightmap")
    return rows[:, ::-1].copy()
