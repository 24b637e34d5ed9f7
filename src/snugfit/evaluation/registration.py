"""Scoring a registration method on pairs whose true motion is known. Lengths are in the set's unit."""

import heapq
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import cKDTree

from snugfit.api import REGISTER_METHODS, register
from snugfit.datasets.pairs import Case, Sighting
from snugfit.errors import InputError
from snugfit.evaluation.curves import Curve, accuracy_curve
from snugfit.evaluation.metrics import add, add_s, rotation_error, translation_error
from snugfit.files import PathLike
from snugfit.geometry.poses import Array, Pose, apply, invert, rigid
from snugfit.registration.prepare import scattered

METHODS = (*REGISTER_METHODS, "centroids")
RIGHT = 0.03  # ADD, as a share of the object's diagonal, below which a pose is right.
SCORED_POINTS = 2000
TOUCHING = 0.01  # Of the diagonal.
FOREIGN = 0.05  # The share of a view's points, over 10% of the diagonal from the model, that means a wrong mask.
ERRORS = ("rotation_deg", "translation", "add", "add_s")


@dataclass(frozen=True, eq=False)
class Answer:
    T_target_source: Pose | None  # None for a refusal.
    verdict: str = "confident"  # A method that gives none stands by every answer.
    ms: float | None = None  # If the method times itself, or NaN if its time is unknown.


Method = Callable[[Case], Answer]


@dataclass(frozen=True, eq=False)
class Score:
    """A refusal's errors are infinite."""

    name: str
    group: str
    rotation_deg: float
    translation: float  # At the object's centre.
    add: float
    add_s: float
    diagonal: float
    right: bool
    verdict: str
    ms: float
    T_target_source: Pose | None = field(repr=False)
    sightings: tuple[Sighting, Sighting] | None = field(repr=False)


@dataclass(frozen=True, eq=False)
class Failure:
    score: Score
    cause: str
    case: Case = field(repr=False)


@dataclass(frozen=True, eq=False)
class Evaluation:
    scores: list[Score]
    worst: list[Failure]  # By ADD, the worst first.


def own_method(name: str, model: PathLike | None = None, refine: bool = True) -> Method:
    """One of `register`'s, or "centroids": its refinement from the pose that only joins the clouds' centroids."""
    if name not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {name!r}")
    warm = False

    def answer(case: Case) -> Answer:
        nonlocal warm
        source, target = case.source, case.target
        init = rigid(np.eye(3), target.points.mean(0) - source.points.mean(0)) if name == "centroids" else None
        for _ in range(1 if warm else 2):  # The first call loads kernels and the model.
            start = time.perf_counter()
            result = register(source, target, name if init is None else "icp", init, model=model, refine=refine)
        warm = True
        return Answer(result.T_target_source, result.verdict, 1000 * (time.perf_counter() - start))

    return answer


def evaluate(cases: Iterable[Case], method: Method, worst: int = 0) -> Evaluation:
    """Only the `worst` cases' clouds are kept, so `cases` may be larger than memory."""
    scores: list[Score] = []
    kept: list[tuple[float, int, Case]] = []
    for index, case in enumerate(cases):
        start = time.perf_counter()
        answer = method(case)
        scores.append(_score(case, answer, 1000 * (time.perf_counter() - start) if answer.ms is None else answer.ms))
        kept = heapq.nlargest(worst, [*kept, (scores[-1].add, -index, case)])
    if not scores:
        raise InputError("there are no pairs to score")
    return Evaluation(scores, [Failure(scores[-i], likely_cause(case, scores[-i]), case) for _, i, case in kept])


def summarise(scores: Sequence[Score]) -> dict[str, float]:
    """Medians count refusals as infinite errors; means are of the poses given. `unsafe` is wrong yet confident."""
    confident = [score.right for score in scores if score.verdict == "confident"]
    summary: dict[str, float] = {
        "pairs": len(scores),
        "right": sum(score.right for score in scores),
        "confident": len(confident),
        "unsafe": confident.count(False),
        "refused": sum(score.T_target_source is None for score in scores),
    }
    for name in ERRORS:
        errors = np.array([getattr(score, name) for score in scores])
        given = errors[np.isfinite(errors)]
        summary[f"median_{name}"] = float(np.median(errors))
        summary[f"mean_{name}"] = float(given.mean()) if len(given) else math.inf
    return summary | {"median_ms": float(np.median([score.ms for score in scores]))}


def by_group(scores: Sequence[Score]) -> dict[str, dict[str, float]]:
    groups: dict[str, list[Score]] = {}
    for score in scores:
        groups.setdefault(score.group, []).append(score)
    return {name: summarise(members) for name, members in groups.items()}


def spread(summaries: Sequence[dict[str, float]]) -> dict[str, float]:
    """The sample standard deviation of each figure over several runs, such as training seeds."""
    with np.errstate(invalid="ignore"):
        return {name: float(np.std([summary[name] for summary in summaries], ddof=1)) for name in summaries[0]}


def recall_curves(runs: dict[str, list[Score]]) -> dict[str, dict[str, Curve]]:
    """For `plot_curves`. Lengths are shares of the diagonal, so that sets of any unit compare."""
    lengths = {"translation": "translation", "ADD": "add", "ADD-S": "add_s"}
    turns = {run: accuracy_curve([score.rotation_deg for score in scores], 20) for run, scores in runs.items()}
    return {"rotation error (degrees)": turns} | {
        f"{label} (% of the diagonal)": {
            run: accuracy_curve([100 * getattr(score, name) / score.diagonal for score in scores], 10)
            for run, scores in runs.items()
        }
        for label, name in lengths.items()
    }


def likely_cause(case: Case, score: Score) -> str:
    """The supplement sorts its failures by eye; these rules stand in for that."""
    if score.T_target_source is None:
        return "no answer"
    if score.right:
        return "within tolerance"
    source, target = _few(case.source.points), _few(case.target.points)
    if case.sightings:
        model = cKDTree(case.points)
        views = (source, apply(invert(case.truth), target))
        if max((model.query(view)[0] > 0.1 * score.diagonal).mean() for view in views) > FOREIGN:
            return "wrong object mask"
    tree = cKDTree(case.target.points)
    true, found = (
        (tree.query(apply(T, source))[0] < TOUCHING * score.diagonal).mean()
        for T in (case.truth, score.T_target_source)
    )
    if score.add_s < TOUCHING * score.diagonal and score.rotation_deg > 20:
        return "symmetric object"
    if found > true + 0.1 and score.rotation_deg < 20:
        return "wrong true pose (the answer fits better)"
    return "little overlap" if true < 0.2 else "algorithm failure"


def diagonal(points: Array) -> float:
    """Of the box along the principal axes, without the outermost 1% at each face."""
    turned = points @ np.linalg.eigh(np.cov(points.T))[1]
    return float(np.linalg.norm(np.ptp(np.quantile(turned, [0.01, 0.99], axis=0), axis=0)))


def _few(points: Array) -> Array:
    return points[scattered(len(points), SCORED_POINTS)]


def _score(case: Case, answer: Answer, ms: float) -> Score:
    T, points = answer.T_target_source, _few(case.points)
    if len(points) < 3 or not (size := diagonal(points)) > 0:
        raise InputError(f"the source of {case.name} has too few distinct points to be scored")
    turn = shift = mean = nearest = math.inf
    if T is not None:
        turn, shift = math.degrees(rotation_error(T, case.truth)), translation_error(T, case.truth, points.mean(0))
        mean, nearest = add(T, case.truth, points), add_s(T, case.truth, points)
    verdict, right = "failed" if T is None else answer.verdict, mean < RIGHT * size
    return Score(case.name, case.group, turn, shift, mean, nearest, size, right, verdict, ms, T, case.sightings)
