"""Poses from an outside method, and scores and poses for other tools."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import fields

import numpy as np

from snugfit.datasets.bop import MM
from snugfit.datasets.pairs import Case, nearly_rigid
from snugfit.errors import InputError
from snugfit.evaluation.registration import Answer, Evaluation, Score, evaluate
from snugfit.evaluation.tables import write_csv
from snugfit.files import PathLike, reading, write_atomically
from snugfit.geometry.poses import Pose
from snugfit.sensing.number_tables import parse_table

BOP_SCORES = {"confident": 1.0, "ambiguous": 0.5, "failed": 0.0}


def read_poses(path: PathLike) -> list[Pose | None]:
    """T_target_source for each pair, or None where it holds NaN.

    Text has a row of 16 or 12 numbers for each pair, or its 4x4 matrices one under another; an .npy likewise.
    """
    with reading(path, "a file of poses") as file:
        if file.suffix.lower() == ".npy":
            table = np.array(np.load(file, mmap_mode="r", allow_pickle=False), np.float64)
        else:
            table = parse_table(file.read_text(encoding="utf-8-sig"), str(file)).values
        table = table.reshape(len(table), -1)
        if table.shape[1] == 12:
            table = np.hstack([table, np.tile([0, 0, 0, 1], (len(table), 1))])
        if table.shape[1] not in (4, 16) or table.size % 16:
            raise InputError(f"{file} must hold 16 or 12 numbers a row, or 4x4 matrices one under another")
    poses = enumerate(table.reshape(-1, 4, 4), 1)
    return [None if np.isnan(T).any() else nearly_rigid(T, f"pose {number} of {file}") for number, T in poses]


def evaluate_file(cases: Iterable[Case], path: PathLike, worst: int = 0) -> Evaluation:
    poses = read_poses(path)
    answers = (Answer(T, ms=math.nan) for T in poses)
    result = evaluate(cases, lambda _: next(answers, Answer(None)), worst)
    if len(result.scores) != len(poses):
        raise InputError(
            f"{path} holds {len(poses)} poses, but there are {len(result.scores)} pairs: "
            "choose them with the options that --export-pairs was given"
        )
    return result


def write_scores(scores: Sequence[Score], path: PathLike) -> None:
    names = [field.name for field in fields(Score) if field.repr]
    write_csv(path, names, ([getattr(score, name) for name in names] for score in scores))


def write_bop_results(scores: Sequence[Score], path: PathLike) -> None:
    """The object's pose in each target image: its true one in the source image, carried over by the answer.

    The BOP toolkit wants one time for each image, so it is the sum over that image's pairs, or -1 if unknown.
    """
    found = [(score, *score.sightings) for score in scores if score.sightings and score.T_target_source is not None]
    seconds = {(target.scene, target.image): 0.0 for *_, target in found}
    for score, _, target in found:
        seconds[target.scene, target.image] += score.ms / 1000
    lines = ["scene_id,im_id,obj_id,score,R,t,time"]
    for score, source, target in found:
        T, spent = np.asarray(score.T_target_source) @ source.T_camera_model, seconds[target.scene, target.image]
        R, t = (" ".join(f"{value:.9g}" for value in part.ravel()) for part in (T[:3, :3], T[:3, 3] / MM))
        cells = (*target[:3], BOP_SCORES[score.verdict], R, t, -1 if math.isnan(spent) else round(spent, 6))
        lines.append(",".join(map(str, cells)))
    write_atomically(path, "\n".join([*lines, ""]).encode())
