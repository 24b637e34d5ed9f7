"""Scoring placements as the Form2Fit benchmark does: four errors, their accuracy curves, and the areas under those."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from snugfit.datasets.kit_benchmark import PIXEL
from snugfit.errors import InputError
from snugfit.evaluation import metrics
from snugfit.evaluation.curves import Curve, accuracy_curve, plot_curves
from snugfit.evaluation.orb import OrbPose
from snugfit.files import PathLike
from snugfit.form2fit.images import thinned
from snugfit.form2fit.inference import Networks
from snugfit.form2fit.labels import Example, Removed
from snugfit.form2fit.planner import choose_action, vote
from snugfit.geometry.poses import Array, Pose, planar

# For each error: its axis label, and the benchmark's limit and number of thresholds.
MEASURES = {
    "add": ("ADD (m)", 0.1, 20),
    "rotation_deg": ("rotation error (degrees)", 200.0, 30),
    "translation": ("translation error (m)", 0.15, 20),
    "reprojection_px": ("reprojection error (px)", 30.0, 20),
}
VOTERS = 100
TWIN_OVERLAP = 0.9

Answer = tuple[Removed, Pose] | None  # The part as it should move, and the 3x3 motion that a method gave it.
Method = Callable[[Example], Answer]


@dataclass(frozen=True, eq=False)
class Score:
    cases: int
    misses: int  # No answer, or a pick of a part that was not due.
    areas: dict[str, float]
    medians: dict[str, float]
    median_ms: float
    errors: Array = field(repr=False)  # (cases, 4), in the order of MEASURES; infinite for a miss.


def matching_alone(networks: Networks) -> Method:
    def answer(example: Example) -> Answer:
        part = example.removed[-1]
        return part, vote(networks, example.sight, thinned(part.pixels, VOTERS)).T_seat_part

    return answer


def whole_planner(networks: Networks, sampling: int | None = None) -> Method:
    """Any part that is due may be picked, or a twin of one."""

    def answer(example: Example) -> Answer:
        if (action := choose_action(networks, example.sight, sampling)) is None:
            return None
        gaps = [np.linalg.norm(part.pixels - action.pick, axis=1).min() for part in example.removed]
        picked = example.removed[int(np.argmin(gaps))]
        ways = [way for due in example.due(strict_order=False) if (way := _standing_in(picked, due))]
        if min(gaps) > 2 or not ways:
            return None
        return min(
            ways, key=lambda way: metrics.add(action.T_seat_part, way.T_seat_part, way.pixels)
        ), action.T_seat_part

    return answer


def _standing_in(picked: Removed, due: Removed) -> Removed | None:
    """The picked part, bound for the other's seat, if it is that part or has the same shape and bearing in the kit."""
    if picked is due:
        return due
    shift = due.seat.mean(0) - picked.seat.mean(0)
    moved = Removed(picked.pixels, picked.pick, planar(shift[0], shift[1], 0) @ picked.T_seat_part)
    same_size = min(len(moved.pixels), len(due.pixels)) > TWIN_OVERLAP * max(len(moved.pixels), len(due.pixels))
    return moved if same_size and moved.shares(due) > TWIN_OVERLAP else None


def orb_baseline(training: Sequence[Example]) -> Method:
    baseline = OrbPose(training)
    return lambda example: None if (T := baseline.estimate(example)) is None else (example.removed[-1], T)


def score(method: Method, examples: Sequence[Example]) -> Score:
    if not examples:
        raise InputError("the data holds no removal to score")
    errors, seconds = [], []
    for example in examples:
        start = time.perf_counter()
        answer = method(example)
        seconds.append(time.perf_counter() - start)
        errors.append([np.inf] * len(MEASURES) if answer is None else _errors(example, *answer))
    return summary(np.array(errors), 1000 * float(np.median(seconds)))


def summary(errors: Array, median_ms: float) -> Score:
    areas = {name: curve.area for name, curve in _curves(errors).items()}
    medians = dict(zip(MEASURES, np.median(errors, axis=0).tolist(), strict=True))
    return Score(len(errors), int(np.isinf(errors[:, 0]).sum()), areas, medians, median_ms, errors)


def _errors(example: Example, part: Removed, T_estimate: Pose) -> list[float]:
    """Motions are level, and reprojection is into the benchmark's heightmap of 2 mm pixels."""
    sight = example.sight
    estimate, truth, points = sight.motion(T_estimate), sight.motion(part.T_seat_part), sight.to_frame(part.pixels)
    scale = float(np.linalg.norm(sight.T_frame_pixel[:3, 0])) / PIXEL
    return [
        metrics.add(estimate, truth, points),
        float(np.degrees(metrics.rotation_error(estimate, truth))),
        metrics.translation_error(estimate, truth, sight.to_frame(part.pick[None])[0]),
        metrics.reprojection_error(estimate, truth, points, lambda moved: scale * sight.to_pixels(moved)),
    ]


def _curves(errors: Array) -> dict[str, Curve]:
    return {name: accuracy_curve(errors[:, i], *MEASURES[name][1:]) for i, name in enumerate(MEASURES)}


def plot_scores(scores: Mapping[str, Score], path: PathLike) -> None:
    curves = {method: _curves(each.errors) for method, each in scores.items()}
    plot_curves({label: {m: curves[m][name] for m in curves} for name, (label, *_) in MEASURES.items()}, path)
