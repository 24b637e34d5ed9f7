"""A person chooses where to pull, by naming a pixel of each frame; the robot pulls there."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from snugfit.geometry.poses import Array, apply
from snugfit.sensing.frame import Frame


@dataclass(frozen=True)
class Demonstrator:
    show: Callable[[Frame], None]
    ask: Callable[[str], str]  # Puts a question, and returns the answer.

    def choose(self, frame: Frame, allowed: Callable[[Array], Array]) -> Array | None:
        self.show(frame)
        fault = ""
        while answer := self.ask(f"{fault}Column and row to pull at, or nothing if the kit is empty: ").strip():
            point = _point(frame, answer)
            if point is not None and allowed(point[None])[0]:
                return point
            fault = "That is no pixel with depth. " if point is None else "That is off the kit, or has failed before. "
        return None

    def learn(self, frame: Frame, point: Array, held: bool) -> None:
        """The episode itself records the pull; a person needs no update."""


def _point(frame: Frame, answer: str) -> Array | None:
    try:
        col, row = map(int, answer.replace(",", " ").split())
    except ValueError:
        return None
    if not (0 <= col < frame.camera.width and 0 <= row < frame.camera.height and frame.depth[row, col]):
        return None
    near = frame.depth[max(row - 2, 0) : row + 3, max(col - 2, 0) : col + 3]
    assert frame.T_world_camera is not None
    return apply(frame.T_world_camera, np.append(frame.camera.rays[row, col], 1) * np.median(near[near > 0]))
