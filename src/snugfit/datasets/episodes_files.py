"""Episodes on disk: one folder each, of PNG and JSON files. A folder appears whole or not at all."""

import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from snugfit.datasets.episodes import Episode, Pull
from snugfit.errors import InputError
from snugfit.files import PathLike, make_folder, reading, write_atomically
from snugfit.geometry.poses import as_pose
from snugfit.sensing.frame import Frame, read_frame, write_frame
from snugfit.sensing.images import read_image

FORMAT, VERSION = "snugfit episode", 1
INDEX = "episode.json"
DRAFT = ".episode-draft-"


def episode_folder(root: PathLike, number: int) -> Path:
    return Path(root) / f"episode-{number:06d}"


def find_episodes(root: PathLike) -> list[Path]:
    """The finished episodes directly under a folder, by name; or the folder itself, if it is one."""
    folder = Path(root)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of episodes")
    if (folder / INDEX).is_file():
        return [folder]
    return sorted(index.parent for index in folder.glob(f"*/{INDEX}") if not index.parent.name.startswith("."))


def remove_drafts(root: PathLike) -> None:
    """Delete what a killed collection left half written."""
    for draft in Path(root).glob(f"{DRAFT}*"):
        shutil.rmtree(draft, ignore_errors=True)


def write_numbered_frame(frame: Frame, folder: Path, number: int) -> None:
    write_frame(frame, *_frame_files(folder, number))


def read_numbered_frame(folder: Path, number: int) -> Frame:
    depth, camera, intensity = _frame_files(folder, number)
    return read_frame(depth, camera, intensity if intensity.exists() else None)


def write_episode(episode: Episode, folder: PathLike) -> None:
    """Store an episode as a new folder."""
    final = Path(folder)
    if final.exists():
        raise InputError(f"{final} already exists, and episodes are never overwritten")
    draft = make_folder(final.parent / f"{DRAFT}{secrets.token_hex(8)}")
    try:
        for number, frame in enumerate(episode.frames):
            write_numbered_frame(frame, draft, number)
        pulls = [_store_pull(pull, draft) for pull in episode.pulls]
        index = {"format": FORMAT, "version": VERSION, "frames": len(episode.frames), "notes": episode.notes}
        write_atomically(draft / INDEX, json.dumps({**index, "pulls": pulls}, indent=1).encode())
        _flush(draft)
        draft.rename(final)
        _flush(final.parent)
    except OSError as error:
        raise InputError(f"{final} cannot be written: {error.strerror}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def read_episode(folder: PathLike) -> Episode:
    home = Path(folder)
    with reading(home / INDEX, "an episode's index") as file:
        index = read_index(file, FORMAT, VERSION)
        frames = [read_numbered_frame(home, number) for number in range(index["frames"])]
        if not frames or any(frame.T_world_camera is None for frame in frames):
            raise InputError(f"{home} needs at least one frame, and the camera's pose in each")
        pulls = [_load_pull(entry, frames, home) for entry in index["pulls"]]
        return Episode(frames, pulls, {str(key): str(value) for key, value in index["notes"].items()})


def read_index(file: Path, kind: str, version: int) -> dict[str, Any]:
    """A JSON object that states this format, at no later a version."""
    index = json.loads(file.read_text(encoding="utf-8"))
    if not isinstance(index, dict) or index.get("format") != kind:
        raise InputError(f"{file} is not the index of a {kind}")
    if index["version"] not in range(1, version + 1):
        raise InputError(f"{file} is of version {index['version']}, and this snugfit reads up to {version}: upgrade it")
    return index


def _frame_files(folder: Path, number: int) -> tuple[Path, Path, Path]:
    depth, camera, intensity = (folder / f"{number:02d}-{end}" for end in ("depth.png", "camera.json", "intensity.png"))
    return depth, camera, intensity


def _mask_file(folder: Path, frame: int) -> Path:
    return folder / f"{frame:02d}-mask.png"


def _store_pull(pull: Pull, folder: Path) -> dict[str, Any]:
    if pull.mask is not None:
        image = cv2.imencode(".png", pull.mask.astype(np.uint8) * 255)[1]
        write_atomically(_mask_file(folder, pull.frame + 1), image.tobytes())
    return {
        "frame": pull.frame,
        "T_world_tool": pull.T_world_tool.tolist(),
        "motion": None if pull.motion is None else pull.motion.tolist(),
        "labelled": pull.mask is not None,
    }


def _load_pull(entry: dict[str, Any], frames: list[Frame], folder: Path) -> Pull:
    number, held = entry["frame"], entry["motion"] is not None
    if type(number) is not int or not 0 <= number < len(frames) - held:
        raise InputError(f"{folder} has a pull at frame {number}, which its {len(frames)} frames do not cover")
    T_world_tool = as_pose(entry["T_world_tool"], f"a pull in {folder}")
    if not held:
        return Pull(number, T_world_tool)
    mask = read_image(_mask_file(folder, number + 1)) > 0 if entry["labelled"] else None
    if mask is not None and (mask.shape != frames[number + 1].depth.shape or not frames[number + 1].depth[mask].any()):
        raise InputError(f"{_mask_file(folder, number + 1)} does not match its frame")
    return Pull(number, T_world_tool, as_pose(entry["motion"], f"a motion in {folder}"), mask)


def _flush(folder: Path) -> None:
    """Make a folder's entries outlast a power cut, where the system can."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
