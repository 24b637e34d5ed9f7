"""The closed loop: look, plan, move one part, check it, and look again."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import shapely

from snugfit.cell.landing import Landing, find_landing
from snugfit.cell.protocol import Cell, Guard, Halt, Holding
from snugfit.errors import InputError
from snugfit.geometry.poses import Array, Pose, invert, rigid
from snugfit.kitting.faults import mm
from snugfit.kitting.results import Plan, Step, ToolPoses
from snugfit.kitting.steps import RELEASE_HEIGHT
from snugfit.sensing.frame import Frame
from snugfit.sensing.heightmap import Workspace, look_down

Planner = Callable[[Frame], Plan]
Inspector = Callable[[Frame], str | None]  # What is wrong with a kit that should be full, if anything.

RETRIES = 3
SAME_SPOT = 0.008  # Two tries this close are tries at the same thing.
MOST_LOOKS = 1000  # Ends a run whose planner never runs out of new steps.


class Recorder(Protocol):
    def look(self, frame: Frame, plan: Plan) -> None: ...
    def note(self, event: str) -> None: ...


@dataclass(frozen=True)
class Outcome:
    stop: str  # "filled", "stuck", "gave up", "jammed", "dry run", "refused", "fault" or "interrupted".
    reason: str
    holding: Holding
    placed: int  # Parts that were set down and not taken back.
    failed_picks: int
    taken_back: int  # Parts that did not go down, and were returned to the table.
    looks: int
    moves: list[ToolPoses] = field(default_factory=list)  # In a dry run, what would have been done.

    @property
    def filled(self) -> bool:
        return self.stop == "filled"


def run(
    cell: Cell,
    planner: Planner,
    workspace: Workspace | None = None,
    execute: bool = False,
    *,
    retries: int = RETRIES,
    inspector: Inspector | None = None,
    recorder: Recorder | None = None,
) -> Outcome:
    """Fill the kit in view. A real cell moves only with both `execute` and a `workspace`, and only inside that.

    A failed pick, a part that does not go down and a look that gives no step are each tried `retries` more times.
    Whatever goes wrong once the arm may have moved is reported in the outcome, not raised.
    """
    if retries < 0:
        raise InputError(f"retries must be 0 or more, not {retries}")
    loop = _Loop(Guard(cell, workspace, execute), planner, retries, inspector, recorder)
    stop, reason = attempt(loop.fill, lambda: bool(loop.picks))
    failed = len(loop.picks) - len(loop.places)
    placed = len(loop.places) - loop.taken_back
    return Outcome(stop, reason, loop.guard.holding, placed, failed, loop.taken_back, loop.looks, loop.rehearsed)


def attempt(work: Callable[[], tuple[str, str]], moved: Callable[[], bool]) -> tuple[str, str]:
    """Why `work` stopped. An error is raised only while nothing has `moved`."""
    try:
        return work()
    except Halt as halt:
        return halt.stop, halt.reason
    except KeyboardInterrupt:
        return "interrupted", "it was asked to stop"
    except Exception as error:
        if not moved():
            raise
        return "fault", str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


@dataclass
class _Loop:
    guard: Guard
    planner: Planner
    retries: int
    inspector: Inspector | None
    recorder: Recorder | None
    picks: list[Array] = field(default_factory=list)
    misses: list[Array] = field(default_factory=list)
    places: list[Array] = field(default_factory=list)
    rehearsed: list[ToolPoses] = field(default_factory=list)
    doubts: list[tuple[Array, str]] = field(default_factory=list)  # Pockets whose parts did not go down, and how.
    taken_back: int = 0
    looks: int = 0

    def fill(self) -> tuple[str, str]:
        (frame, plan), idle, promised = self._look(), 0, False
        while self.looks < MOST_LOOKS:
            if (step := self._choose(plan)) is not None:
                frame, plan, promised = self._carry_out(frame, plan, step)
                idle = 0
                continue
            if plan.steps:
                return "gave up", f"part {plan.steps[0].part} failed to hold or to stay {self.retries + 1} times"
            fault = self._fault(frame, plan, promised)
            if self.doubts and (fault or self.inspector is None):
                return "jammed", self.doubts[0][1]
            if fault is None:
                return "filled", "the kit is full"
            if idle == self.retries or not self.guard.live:
                return "stuck", fault
            (frame, plan), idle = self._look(), idle + 1
        return "gave up", f"the kit was not full after {MOST_LOOKS} looks"

    def _fault(self, frame: Frame, plan: Plan, promised: bool) -> str | None:
        """A small full kit can look like a part, so the last step's promise counts while no pocket is seen."""
        if not (plan.complete or (promised and not plan.pockets)):
            whys = [step.reason for step in plan.withheld] + [pocket.reason for pocket in plan.empty_pockets]
            return ": ".join([plan.reason, *whys[:1]])
        return self.inspector(frame) if self.inspector else None

    def _look(self) -> tuple[Frame, Plan]:
        frame = self.guard.capture()
        plan = self.planner(frame)
        self.looks += 1
        if self.recorder:
            self.recorder.look(frame, plan)
        return frame, plan

    def _note(self, event: str) -> None:
        if self.recorder:
            self.recorder.note(event)

    def _choose(self, plan: Plan) -> Step | None:
        """The first step with tries left that covers no pocket whose step is passed over."""
        if not self.guard.live:
            self.rehearsed = [step.tool_poses() for step in plan.steps]
            for poses in self.rehearsed:
                self.guard.admit(poses)
        passed: list[shapely.Geometry] = []
        for step in plan.steps:
            area = shapely.MultiPoint(plan.pockets[step.pocket].outline).convex_hull.buffer(-0.004)
            tries = max(_near(self.misses, step.pick), _near(self.places, plan.pockets[step.pocket].centre))
            if tries <= self.retries and not any(map(area.intersects, passed)):
                return step
            passed.append(area)
        return None

    def _carry_out(self, frame: Frame, plan: Plan, step: Step) -> tuple[Frame, Plan, bool]:
        """The next look, and whether this step is known to have filled the kit."""
        poses = step.tool_poses()
        self.guard.admit(poses)
        self.picks += [step.pick] * self.guard.live
        if not self.guard.carry(poses):
            self.misses.append(step.pick)
            self._note(f"the cup did not hold part {step.part}")
            return *self._look(), False
        self.places.append(pocket := plan.pockets[step.pocket].centre)
        self.doubts = [doubt for doubt in self.doubts if not _near([doubt[0]], pocket)]
        for tries_left in range(self.retries + 1, -1, -1):
            later, next_plan = self._look()
            landing = self._landing(frame, later, plan, step)
            self._note(f"part {step.part} into pocket {step.pocket}: {landing.state}")
            if landing.grip is None or not tries_left:
                break
            if self._take_back(step, landing):
                return *self._look(), False
        if landing.state == "raised":
            self.doubts.append((pocket, f"a part stands {mm(landing.rise)} too high, and cannot be taken back"))
        elif landing.state == "elsewhere":
            self.doubts.append((pocket, "a part was not found in the pocket to which it was carried"))
        return later, next_plan, plan.complete and len(plan.steps) == 1

    def _landing(self, frame: Frame, later: Frame, plan: Plan, step: Step) -> Landing:
        box = self.guard.box
        before, after = (look_down(each, None if box is None else (box[0], box[1])) for each in (frame, later))
        if before is None or after is None:
            return Landing("unseen")
        return find_landing(before, after, plan.parts[step.part].outline, step)

    def _take_back(self, step: Step, landing: Landing) -> bool:
        """Grip the part however it now leans, and return it to where it lay."""
        assert landing.T_found_seated is not None and landing.grip is not None
        poses, hover = step.tool_poses(), rigid(np.eye(3), RELEASE_HEIGHT * step.up)
        seated = rigid(poses.place[:3, :3], landing.grip)
        grip, end = landing.T_found_seated @ seated, hover @ invert(step.motion) @ hover @ seated

        def above(T: Pose) -> Pose:
            return rigid(T[:3, :3], T[:3, 3] + (poses.above_place - T)[:3, 3] @ step.up * step.up)

        held = self.guard.carry(ToolPoses(above(grip), grip, above(end), end))
        self.taken_back += held
        self._note(f"part {step.part} was taken back" if held else f"the cup did not hold part {step.part}")
        return held


def _near(spots: list[Array], spot: Array) -> int:
    return sum(bool(np.linalg.norm(other - spot) < SAME_SPOT) for other in spots)
