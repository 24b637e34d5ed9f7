"""A trained network as a proposer of poses. Nothing here needs torch."""

from functools import partial
from pathlib import Path

import numpy as np

from snugfit.deeppro.clouds import even_points, framed
from snugfit.errors import InputError
from snugfit.files import PathLike
from snugfit.geometry.poses import Array, Pose, apply, invert, rigid
from snugfit.geometry.threads import both
from snugfit.registration.engine import Proposer
from snugfit.registration.prepare import Pair
from snugfit.training.models import Model, read_model

SHIPPED = Path(__file__).with_name("model")
PASSES = 2


def load_proposer(model: PathLike | None = None) -> Proposer:
    """`model` is a folder from `snugfit train deeppro`, or None for the shipped one."""
    loaded = read_model(SHIPPED if model is None else model, "deeppro")
    shapes = [slot.shape for slot in loaded.session("deeppro").get_inputs()]
    if shapes != 2 * [[1, loaded.settings.get("points"), 3]]:
        raise InputError(
            f"the model in {loaded.folder} is damaged: its network does not take the points that it states"
        )
    return partial(propose, loaded)


def propose(model: Model, pair: Pair) -> list[Pose]:
    """First the paper's answer. Then the opposite direction's, and both again for the source moved by those."""
    count = model.settings["points"]
    source, target = both(
        lambda: even_points(pair.source.points, count), lambda: even_points(pair.target.points, count)
    )
    # The working frames follow each scan's own axes, but the network expects the turn that the scans came at.
    start, poses = rigid(pair.to_work(np.eye(4))[:3, :3], np.zeros(3)), []
    for _ in range(PASSES):
        poses += [T @ start for T in predict(model, apply(start, source), target)]
        start = _nearest_rigid(poses[-1] + poses[-2])
    return poses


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
