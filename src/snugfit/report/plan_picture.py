"""A plan drawn over the camera's own view."""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

from snugfit.geometry.poses import Array, apply
from snugfit.kitting.results import Plan, Step
from snugfit.report.canvas import AMBER, INK, RED, SERIES, Colour, captioned
from snugfit.report.overlay import Label, backdrop, draw_outline, labelled
from snugfit.sensing.frame import Frame


def draw_plan(frame: Frame, plan: Plan) -> Image.Image:
    """Numbered arrows from each pick to its place, each part's outline at its seat, and what was left out."""
    canvas, project = backdrop(frame, [region.outline for region in plan.parts + plan.pockets])
    notes: list[tuple[Colour, str]] = []
    labels: list[Label] = []
    for kind, regions in (("Part", plan.leftover_parts), ("Pocket", plan.empty_pockets)):
        for region in regions:
            draw_outline(canvas, project(region.outline), RED)
            labels.append((project(region.centre[None])[0], f"{kind.lower()} {region.id}", RED))
        for reason in dict.fromkeys(region.reason for region in regions):
            notes.append((RED, f"{kind} {', '.join(str(r.id) for r in regions if r.reason == reason)}: {reason}"))
    for step in plan.withheld:
        labels.append((_step(canvas, project, plan, step, AMBER), f"part {step.part}?", AMBER))
        notes.insert(0, (AMBER, f"Part {step.part} is withheld: {step.reason}"))
    for index, step in enumerate(plan.steps):
        colour = SERIES[index % len(SERIES)]
        labels.append((_step(canvas, project, plan, step, colour), str(index + 1), colour))
    picture = labelled(canvas, labels)
    return captioned(picture, f"{len(plan.steps)} step{'s' * (len(plan.steps) != 1)}: {plan.reason}", notes)


def _step(canvas: Array, project: Callable[[Array], Array], plan: Plan, step: Step, colour: Colour) -> Array:
    outline = plan.parts[step.part].outline
    seated = apply(step.motion, outline)
    # Drawn at the rim's height, where the eye compares it with the pocket.
    sink = (plan.pockets[step.pocket].centre - seated.mean(0)) @ step.up * step.up
    draw_outline(canvas, project(outline), colour)
    draw_outline(canvas, project(seated + sink), colour, fill=0.45)
    start, end = project(np.array([step.pick, step.place + sink]))
    tip = 16 / max(float(np.linalg.norm(end - start)), 16)
    for shade, thickness in ((INK, 5), (colour, 2)):
        cv2.arrowedLine(canvas, start.astype(int), end.astype(int), shade, thickness, cv2.LINE_AA, tipLength=tip)
    return start
