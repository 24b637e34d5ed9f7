"""Episodes of disassembly, and the assembly samples that they give when time is reversed."""

from dataclasses import dataclass, field
from functools import cached_property

from snugfit.geometry.poses import Array, Pose, apply, invert
from snugfit.sensing.frame import Frame


@dataclass(frozen=True, eq=False)
class Pull:
    """One try at taking a part out. It has a `motion` if the cup held, and a `mask` if the frames bore that out."""

    frame: int  # The frame that was taken last before it.
    T_world_tool: Pose  # Where the cup met the part.
    motion: Pose | None = None  # Carried the part from the kit to where it lies in the next frame.
    mask: Array | None = None  # (H, W) bool: the part's pixels in the next frame.

    @property
    def point(self) -> Array:
        return self.T_world_tool[:3, 3]


@dataclass(frozen=True, eq=False)
class Sample:
    """One step of assembly: in `frame`, carry the part under `mask` by `motion`. Points are in the world."""

    frame: Frame  # After the pull: the part lies on the table and its pocket is free.
    done: Frame  # Before the pull: the part is in its pocket.
    pick: Array  # (3,) where the cup let go of the part, which is where it can be picked.
    place: Array  # (3,) where the cup met it in the kit.
    motion: Pose  # From the table into the kit, like a step's.
    mask: Array  # (H, W) bool in `frame`.
    misses: list[Array]  # (3,) points in `done` where the cup did not hold.

    @cached_property
    def points(self) -> Array:
        """(N, 3) points of the loose part."""
        assert self.frame.T_world_camera is not None
        return apply(self.frame.T_world_camera, self.frame.scan(self.mask).points)

    @property
    def matches(self) -> Array:
        """(N, 3) where each of `points` belongs."""
        return apply(self.motion, self.points)


@dataclass(frozen=True, eq=False)
class Episode:
    frames: list[Frame]  # The full kit, then one after each pull that held: what `snugfit.teach` takes.
    pulls: list[Pull]  # In the order of time, failed ones too.
    notes: dict[str, str] = field(default_factory=dict)  # Such as the kind of kit.

    def samples(self) -> list[Sample]:
        """In the order of disassembly: assembly takes them last first."""
        return [
            Sample(
                self.frames[pull.frame + 1],
                self.frames[pull.frame],
                apply(pull.motion, pull.point),
                pull.point,
                invert(pull.motion),
                pull.mask,
                [miss.point for miss in self.pulls if miss.motion is None and miss.frame == pull.frame],
            )
            for pull in self.pulls
            if pull.motion is not None and pull.mask is not None
        ]
