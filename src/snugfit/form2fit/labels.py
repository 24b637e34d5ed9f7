"""What a disassembly teaches, in pixels: which parts go where, and where suction held."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from snugfit.form2fit.images import Sight, corners
from snugfit.geometry.poses import Array, Pose, apply

NOWHERE = np.empty((0, 2))
COVERING = 0.15  # The share of the smaller seat that two must have in common for one to lie on the other.


@dataclass(frozen=True, eq=False)
class Removed:
    """A part that lies on the table."""

    pixels: Array  # (N, 2)
    pick: Array  # (2,) where the cup let go of it.
    T_seat_part: Pose  # 3x3: back into the kit.

    @cached_property
    def seat(self) -> Array:
        return apply(self.T_seat_part, self.pixels)

    @cached_property
    def centre(self) -> Array:
        return (self.pixels.min(0) + self.pixels.max(0)) / 2

    @cached_property
    def radius(self) -> float:
        return float(np.linalg.norm(self.pixels - self.centre, axis=1).max())

    @cached_property
    def _cells(self) -> Array:
        return np.unique(np.rint(self.seat / 2) @ [1, 1 << 16])

    def shares(self, other: "Removed") -> float:
        """How much of the smaller of their seats the two have in common."""
        shared = np.intersect1d(self._cells, other._cells, assume_unique=True)
        return len(shared) / min(len(self._cells), len(other._cells))

    def covers(self, other: "Removed") -> bool:
        return self.shares(other) > COVERING


@dataclass(frozen=True, eq=False)
class Example:
    """The table just after a removal, which in reverse is just before a placement."""

    sight: Sight
    removed: list[Removed]  # In the order of removal, so the last is the next to go back.

    @cached_property
    def kit_corners(self) -> Array:
        return corners(self.sight.kit)

    @cached_property
    def _uncovering(self) -> list[Removed]:
        return [part for i, part in enumerate(self.removed) if not any(map(part.covers, self.removed[i + 1 :]))]

    def due(self, strict_order: bool) -> list[Removed]:
        """The parts that may go back now."""
        return self.removed[-1:] if strict_order else self._uncovering


@dataclass(frozen=True, eq=False)
class Marks:
    """Labels for a heatmap. Pixels that are in no disc and not `unknown` are negatives."""

    sight: Sight
    of_kit: bool
    good: Array  # (N, 2) centres of discs.
    bad: Array
    unknown: Array  # (N, 2) pixels.
    tried_alone: bool = False  # A lone attempt says nothing of the unknown pixels, where a chosen pull says a little.

    @cached_property
    def corners(self) -> Array:
        return corners(self.sight.mask(self.of_kit))


@dataclass
class Lessons:
    examples: list[Example] = field(default_factory=list)
    suction: list[Marks] = field(default_factory=list)
    full_kits: list[Sight] = field(default_factory=list)

    def extend(self, other: "Lessons") -> None:
        self.examples += other.examples
        self.suction += other.suction
        self.full_kits += other.full_kits

    def place(self, strict_order: bool) -> list[Marks]:
        marks = [Marks(sight, True, NOWHERE, NOWHERE, NOWHERE) for sight in self.full_kits]
        for example in self.examples:
            due = example.due(strict_order)
            good = np.array([apply(part.T_seat_part, part.pick) for part in due])
            marks.append(Marks(example.sight, True, good, NOWHERE, np.vstack([part.seat for part in due])))
        return marks
