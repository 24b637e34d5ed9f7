"""What a registration says. Lengths are in the scans' own unit."""

from dataclasses import dataclass
from typing import Literal

from snugfit.errors import Verdict
from snugfit.geometry.poses import Array, Pose


@dataclass(frozen=True, eq=False)
class Freedom:
    """A motion that the shared surface does not resist, in the target's frame."""

    kind: Literal["slide", "turn"]
    axis: Array  # (3,) unit.
    through: Array  # (3,) a point on the axis.


@dataclass(frozen=True, eq=False)
class Registration:
    T_target_source: Pose
    verdict: Verdict
    reason: str
    rmse: float  # Of the source's points off the target's surface, where they overlap; NaN if they do nowhere.
    source_overlap: float  # The share of the source's surface that lies on the target's.
    target_overlap: float
    alternatives: list[Pose]  # Other poses that explain the scans about as well.
    free_directions: list[Freedom]
