"""What a recipe holds, and how a kit measures up to it."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from snugfit.geometry.poses import Array
from snugfit.kitting.inspection import Inspection
from snugfit.kitting.recipe import Recipe
from snugfit.kitting.relief import Relief
from snugfit.report.canvas import AMBER, GREEN, INK, PAPER, RED, SERIES, Colour, captioned, font
from snugfit.report.overlay import WIDTH, Label, backdrop, draw_outline, labelled
from snugfit.sensing.frame import Frame

TILE, GAP = 190, 12
KIT_HEIGHT = 460


def draw_recipe(recipe: Recipe) -> Image.Image:
    """A contact sheet: the empty kit with its slots numbered in the order of filling, then each part in its seat."""
    kit, across = recipe.kit, WIDTH // (TILE + GAP // 2)
    x, y, width, height = cv2.boundingRect(recipe.extent.view(np.uint8))
    kit = kit.crop(np.s_[max(y - 8, 0) : y + height + 8, max(x - 8, 0) : x + width + 8])
    tallest = max(float(slot.filled.heights.max()) for slot in recipe.slots)
    canvas, scale = _shaded(kit, tallest, min(WIDTH / kit.seen.shape[1], KIT_HEIGHT / len(kit.seen)))
    labels: list[Label] = []
    sheet = Image.new("RGB", (WIDTH, len(canvas) + -(-len(recipe.slots) // across) * (TILE + 52) + GAP), PAPER)
    for index, slot in enumerate(recipe.slots):
        colour, pixels = SERIES[index % len(SERIES)], _pixels(kit, slot.outline[:, :2], scale)
        draw_outline(canvas, pixels, colour)
        labels.append((pixels[pixels[:, 1].argmin()] if slot.under else pixels.mean(0), str(index), colour))
        tile, zoom = _shaded(slot.filled, tallest, TILE / max(slot.mask.shape))
        draw_outline(tile, _pixels(slot.filled, slot.outline[:, :2], zoom), colour)
        left, top = GAP + index % across * (TILE + GAP // 2), len(canvas) + GAP + index // across * (TILE + 52)
        sheet.paste(Image.fromarray(tile), (left, top))
        size = " x ".join(f"{side:.0f}" for side in sorted(cv2.minAreaRect(np.float32(1000 * slot.outline[:, :2]))[1]))
        over = f"over slot {', '.join(map(str, slot.under))}" if slot.under else ""
        ImageDraw.Draw(sheet).text((left, top + TILE + 4), f"Slot {index}: {size} mm\n{over}", INK, font(16))
    sheet.paste(labelled(canvas, labels), ((WIDTH - canvas.shape[1]) // 2, 0))
    return captioned(sheet, f"{len(recipe.slots)} part{'s' * (len(recipe.slots) != 1)}, in the order of filling", [])


def _shaded(relief: Relief, tallest: float, scale: float) -> tuple[Array, float]:
    """Lighter where higher, times the look, with y up as seen from above."""
    gray = (0.35 + 0.65 * np.clip(relief.heights / tallest, 0, 1)) * np.exp(0.6 * (relief.look - relief.look.max()))
    gray = cv2.resize((240 * gray[::-1] / gray.max()).astype(np.uint8), None, fx=scale, fy=scale)
    return cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB), scale


def _pixels(relief: Relief, xy: Array, scale: float) -> Array:
    return (relief.to_cells(xy) * [1, -1] + [0.5, len(relief.seen) - 0.5]) * scale - 0.5


def draw_inspection(frame: Frame, inspection: Inspection) -> Image.Image:
    """Each slot outlined over the camera's view: green if seated, amber if hidden, red for a fault."""
    canvas, project = backdrop(frame, [slot.outline for slot in inspection.slots if slot.outline is not None])
    labels: list[Label] = []
    notes: list[tuple[Colour, str]] = []
    for slot in inspection.slots:
        if slot.outline is None:
            continue
        colour, pixels = {"seated": GREEN, "hidden": AMBER}.get(slot.state, RED), project(slot.outline)
        draw_outline(canvas, pixels, colour, fill=0.0 if slot.passed else 0.25)
        labels.append((pixels[pixels[:, 1].argmin()], f"{slot.id} {slot.state}", colour))
        if slot.state != "seated":
            notes.append((colour, f"Slot {slot.id}: {slot.reason}"))
    title = f"{'Passed' if inspection.passed else 'Failed'}: {inspection.reason}"
    return captioned(labelled(canvas, labels), title, notes)
