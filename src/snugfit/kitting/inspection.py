"""Checking a finished kit against its recipe."""

from dataclasses import dataclass, field

import numpy as np

from snugfit.geometry.poses import Array, apply, lifted
from snugfit.kitting.contents import State, find_kits
from snugfit.kitting.observation import Observation
from snugfit.kitting.recipe import Recipe
from snugfit.kitting.results import Coordinates
from snugfit.kitting.steps import NO_TAUGHT_KIT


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


def inspect(observation: Observation | None, recipe: Recipe, coordinates: Coordinates) -> Inspection:
    kits = [] if observation is None else find_kits(recipe, observation)
    if observation is None or len(kits) != 1:
        reason = f"{len(kits)} such kits are in view: give a workspace that holds one" if kits else NO_TAUGHT_KIT
        unseen = [SlotReport(index, "hidden", reason, False, None, None) for index in range(len(recipe.slots))]
        return Inspection(False, reason, unseen, coordinates)
    reports, sighting = [], kits[0].sighting
    for index, (seat, content) in enumerate(zip(recipe.slots, kits[0].contents, strict=True)):
        top = float(np.median(seat.filled.heights[seat.mask])) + sighting.rise
        outline = apply(observation.T_frame_table @ lifted(sighting.T_table_kit, top), seat.outline * [1, 1, 0])
        reports.append(SlotReport(index, content.state, content.reason, content.done, outline.mean(0), outline))
    faults = [f"slot {report.id}: {report.state}" for report in reports if not report.passed]
    covered = any(report.state == "hidden" for report in reports)
    return Inspection(
        not faults, "; ".join(faults) or f"every part{' in sight' * covered} is seated", reports, coordinates
    )
