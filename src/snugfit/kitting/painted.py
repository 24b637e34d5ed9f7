"""Places that show only in intensity, as the silhouettes on a shadow board do."""

import cv2
import numpy as np

from snugfit.geometry.outline import Outline
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import Window, components, filled, grown, shrunk, smooth_where
from snugfit.kitting.edges import trace_paint
from snugfit.kitting.scene import LEAST_AREA, LEAST_FULL_KIT, MARGIN, Deck, Kit, Part, Pocket, Scene, deck_of
from snugfit.sensing.heightmap import Heightmap
from snugfit.sensing.overhead import OUTSIDE

CONTRAST = np.log(1.35)  # Uneven light changes a board's brightness by less, over the width of a part.
LEAST_MARK = 3 * LEAST_AREA
LIGHT_SCALE = 0.02
BORDER = 0.003  # Of the board around a mark, this much must be level: a part that sits flush leaves a groove.


def painted_kits(scene: Scene) -> list[Kit]:
    """Each board with marks on it: a large flat part, or a kit with no free pocket."""
    if scene.view.source.frame.intensity is None:
        return []
    boards = [kit for kit in scene.kits if not kit.pockets]
    boards += [Kit(deck_of(part), [], part.cut, part) for part in scene.parts if _is_board(part)]
    return [Kit(kit.deck, marks, kit.cut, kit.as_part) for kit in boards if (marks := _marks(kit.deck))]


def _is_board(part: Part) -> bool:
    if part.outline.area < LEAST_FULL_KIT:
        return False
    return bool(np.mean(np.abs(part.view.heights[part.mask] - part.height) < 0.005) > 0.7)


def _marks(deck: Deck) -> list[Pocket]:
    view, step = deck.view, deck.view.least_step
    face = view.face(deck.level)
    level = np.abs(cv2.blur(deck.depths, (3, 3))) < step
    top = shrunk(deck.extent, 2 + 2 * view.blur / view.cell) & level & view.seen
    if face is None or not top.any():
        return []
    look = np.log(np.maximum(face, 0) + 0.03 * face[top][::9].mean() + 1e-20)
    # The board's own shade is the one along its border, however much of it the marks take.
    border = top & ~cv2.erode(deck.extent.view(np.uint8), np.ones((15, 15), np.uint8)).view(bool)
    look -= np.median(look[border if border.any() else top])
    bare = (top & (np.abs(look) < CONTRAST))[::4, ::4]
    look -= cv2.resize(smooth_where(look[::4, ::4], bare, LIGHT_SCALE / 4 / view.cell, 0.01), look.shape[::-1])
    found = components(top & (np.abs(look) > CONTRAST), LEAST_AREA / 2 / view.cell**2, MARGIN)
    marks = [_mark(deck, window, filled(mask), face[window], level[window]) for window, mask in found]
    places = [mark for mark in marks if mark]
    # Lettering inside a drawn outline is no place of its own.
    return [place for place in places if not any(_inside(place.outline, other.outline) for other in places)]


def _inside(inner: Outline, outer: Outline) -> bool:
    return inner.area < outer.area and bool(outer.distance(inner.points[::8])[0].max() < 0)


def _mark(deck: Deck, window: Window, mask: Array, face: Array, level: Array) -> Pocket | None:
    view: Heightmap = deck.view.crop(window)
    around = grown(mask, BORDER / view.cell + 1)
    ring = around & ~grown(mask, 2)
    if mask.sum() * view.cell**2 < LEAST_MARK or not shrunk(mask, 0.003 / view.cell).any() or not ring.any():
        return None
    band = around & ~shrunk(mask, 2)
    grooved = np.mean((~view.seen | (deck.depths[window] > view.least_step))[band]) > 0.1
    contrast = np.abs(face - np.median(face[ring]))
    outline, flaw = trace_paint(view, contrast, mask), None
    if (view.state[grown(around, 2)] == OUTSIDE).any():
        flaw = "it runs out of the view or the workspace"
    elif np.mean(~(level & deck.extent[window])[band]) > 0.05 or grooved or np.mean(~level[mask]) > 0.03:
        return None  # A part, its shadow, or what shows of a mark beside the part on it.
    seat = float(np.median(view.heights[mask]))
    return Pocket(view, deck.depths[window], outline, seat, seat, flaw=flaw, painted=True)
