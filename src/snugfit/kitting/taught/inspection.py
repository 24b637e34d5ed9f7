"""Checking a finished kit against its recipe."""

from dataclasses import dataclass, field

import numpy as np

from snugfit.geometry.poses import Array, apply, lifted
from snugfit.kitting.results import Coordinates
from snugfit.kitting.taught.findings import State
from snugfit.kitting.taught.recipe import Recipe
from snugfit.kitting.taught.slots import NO_KIT, sight_kits
from snugfit.sensing.heightmap import Heightmap


@dataclass(frozen=True, eq=False)
class SlotReport:
    id: int  # Its index in the recipe, which is the order of filling.
    state: State
    reason: str
    passed: bool  # Seated, or hidden only by the seated part that belongs on top of it.
    centre: Array | None  # (3,) on the taught part's top; None if the kit was not found.
    outline: Array | None = field(repr=False)  # (N, 3) at that height.


@dataclass(frozen=True, eq=False)
class Inspection:
    passed: bool
    reason: str
    slots: list[SlotReport]
    coordinates: Coordinates


def inspect(view: Heightmap | None, recipe: Recipe, coordinates: Coordinates) -> Inspection:
    kits = [] if view is None else sight_kits(recipe, view)
    if view is None or len(kits) != 1:
        reason = f"{len(kits)} such kits are in view: give a workspace that holds one" if kits else NO_KIT
        unseen = [SlotReport(index, "hidden", reason, False, None, None) for index in range(len(recipe.slots))]
        return Inspection(False, reason, unseen, coordinates)
    reports = []
    for index, (slot, finding) in enumerate(zip(recipe.slots, kits[0].findings, strict=True)):
        T = view.T_frame_table @ lifted(kits[0].T_table_kit, float(np.median(slot.filled.heights[slot.mask])))
        outline = apply(T, np.pad(slot.outline.points, ((0, 0), (0, 1))))
        reports.append(SlotReport(index, finding.state, finding.reason, finding.done, outline.mean(0), outline))
    faults = [f"slot {report.id}: {report.state}" for report in reports if not report.passed]
    covered = any(report.state == "hidden" for report in reports)
    return Inspection(
        not faults, "; ".join(faults) or f"every part{' in sight' * covered} is seated", reports, coordinates
    )
