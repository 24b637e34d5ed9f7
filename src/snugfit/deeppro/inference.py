"""A trained network as a proposer of poses. Nothing here needs torch."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from snugfit.deeppro.clouds import even_points, framed
from snugfit.errors import InputError
from snugfit.files import PathLike
from snugfit.geometry.poses import Array, Pose, apply, invert, rigid
from snugfit.geometry.threads import both
from snugfit.registration.engine import Proposer
from snugfit.registration.prepare import Pair
from snugfit.training.models import MANIFEST, Model, read_model

SHIPPED = Path(__file__).with_name("model")
MOST_PASSES = 10
SPREAD_DEG = 35.0  # About as far as refinement reaches, so the poses around an answer double what it may be off by.

# Turns about the twelve corners of an icosahedron.
_CORNERS = np.array([np.roll([0, a, 1.618 * b], shift) for a in (1, -1) for b in (1, -1) for shift in range(3)])
_TURNS = Rotation.from_rotvec(SPREAD_DEG * _CORNERS / np.linalg.norm(_CORNERS[0]), degrees=True)
AROUND = [rigid(turn, np.zeros(3)) for turn in _TURNS.as_matrix()]


def load_proposer(model: PathLike | None = None) -> Proposer:
    """`model` is a folder from `snugfit train deeppro`, or None for the shipped one."""
    loaded = read_model(SHIPPED if model is None else model, "deeppro")
    shapes = [slot.shape for slot in loaded.session("deeppro").get_inputs()]
    if shapes != 2 * [[1, loaded.settings.get("points"), 3]]:
        raise InputError(
            f"the model in {loaded.folder} is damaged: its network does not take the points that it states"
        )
    if type(passes := loaded.settings.get("passes")) is not int or not 1 <= passes <= MOST_PASSES:
        raise InputError(f"passes in {loaded.folder / MANIFEST} must be a whole number from 1 to {MOST_PASSES}")
    return partial(propose, loaded)


def propose(model: Model, pair: Pair) -> list[Pose]:
    """The network's answer first; then the opposite direction's, those of earlier passes, and poses around it."""
    count = model.settings["points"]
    source, target = both(
        lambda: even_points(pair.source.points, count), lambda: even_points(pair.target.points, count)
    )
    # The working frames follow each scan's own axes, but the network expects the turn that the scans came at.
    start, poses = rigid(pair.to_work(np.eye(4))[:3, :3], np.zeros(3)), list[Pose]()
    for _ in range(model.settings["passes"]):
        poses[:0] = [T @ start for T in predict(model, apply(start, source), target)]
        start = _nearest_rigid(poses[0] + poses[1])
    return poses + [start @ turn for turn in AROUND]


def predict(model: Model, source: Array, target: Array) -> list[Pose]:
    """T_target_source from one pass: as the source's branch gives it, and as the inverse of the target's."""
    shown = framed(source[None], target[None])
    _, rotations, translations = model.run("deeppro", shown.source, shown.target)
    if not np.isfinite(rotations).all() or not np.isfinite(translations).all():
        raise InputError(f"the model in {model.folder} gives poses that are not finite: train it again")
    forward, backward = map(rigid, rotations, translations)
    return [_nearest_rigid(shown.outwards(T)[0]) for T in (forward, invert(backward))]


def _nearest_rigid(T: Array) -> Pose:
    """To a pose with rounding errors, or to the mean of a sum of poses."""
    u, _, vt = np.linalg.svd(T[:3, :3])
    return rigid(u * [1, 1, np.sign(np.linalg.det(u @ vt))] @ vt, T[:3, 3] / T[3, 3])
