"""What stands on the table: kits with their pockets, and loose parts."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from snugfit.geometry.outline import Outline
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import components, filled, grown, hull, pieces, shrunk
from snugfit.kitting.edges import trace_part, trace_rim
from snugfit.sensing.heightmap import Heightmap
from snugfit.sensing.overhead import OUTSIDE, UNSEEN
from snugfit.sensing.table import fit_sheet

LEAST_AREA = 0.008**2  # Of a part or a pocket.
LEAST_POCKET_WIDTH = 0.005  # Narrower hollows are the gaps around seated parts.
CRESCENT = 0.35  # A thin hollow that fills less of its hull is the wider gap around a domed part.
SAG = 0.0006  # Real cameras make flat tops sag this much too, so it only earns a part a second try.
LEAST_FULL_KIT = 0.08**2  # With no free pocket, a smaller deck is likelier a part with a boss on it.
MARGIN = 12  # Cells kept around each thing, for measuring its edge.
SHEET_STRIDE = 4


@dataclass(frozen=True, eq=False)
class Part:
    """A loose part, or several that touch."""

    view: Heightmap  # Its surroundings.
    mask: Array
    outline: Outline
    noise: float  # One sigma of the gap between its edge and a rim.
    height: float
    flat: bool  # Its top is one level face.
    cut: bool  # It runs out of the view or the workspace.
    neighbours: Array | None  # Cells of the parts that it was separated from.


@dataclass(frozen=True, eq=False)
class Pocket:
    view: Heightmap
    depths: Array  # Below the rim, on the view's grid.
    outline: Outline
    rim: float
    seat: float  # The height at which a part rests in it.
    flat: bool = True  # Its floor is level, rather than moulded to the part.
    flaw: str | None = None  # Why nothing can be sent there.
    under: tuple["Pocket", ...] = ()  # Pockets in its floor, which a part here would cover.
    painted: bool = False


@dataclass(frozen=True, eq=False)
class Deck:
    """A level surface that may hold pockets: a kit's top, or a ledge inside a pocket."""

    view: Heightmap
    level: float
    depths: Array
    extent: Array  # With all that it encloses.


@dataclass(frozen=True, eq=False)
class Kit:
    deck: Deck
    pockets: list[Pocket]
    cut: bool
    as_part: Part | None  # A small one may instead be a part with a hollow, such as a ring or a cup.


@dataclass
class Scene:
    view: Heightmap
    kits: list[Kit] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)


def find_scene(view: Heightmap) -> Scene:
    scene = Scene(view)
    waiting = _patches(view, view.heights > view.least_step)
    while waiting:
        patch, mask = waiting.pop()
        deck = find_deck(patch, mask)
        pockets = _find_pockets(deck) if deck else []
        if deck and (any(not pocket.flaw for pocket in pockets) or _holds_parts(deck)):
            cut = bool((grown(deck.extent, 1) & (patch.state == OUTSIDE)).any())
            small = mask.sum() * patch.cell**2 < 2 * LEAST_FULL_KIT
            scene.kits.append(Kit(deck, pockets, cut, make_part(patch, mask) if small else None))
            beside = mask & ~grown(hull(deck.extent), 1 + 3 * patch.blur / patch.cell)
            waiting += _patches(patch, grown(shrunk(beside, 2), 2))
        else:
            scene.parts += find_parts(patch, mask)
    scene.parts.sort(key=lambda part: (part.cut, *part.outline.centre))
    return scene


def _patches(view: Heightmap, mask: Array) -> list[tuple[Heightmap, Array]]:
    return [(view.crop(window), piece) for window, piece in components(mask, LEAST_AREA / view.cell**2, MARGIN)]


def find_parts(view: Heightmap, mask: Array) -> list[Part]:
    """Noisy cameras smear a low skirt around a part, which can join it to its neighbours; this leaves it off."""
    height = _quantile(view.heights[mask], 0.9)
    if height < 1.4 * view.least_step:
        return []
    blocky = _quantile(view.heights[mask], 0.4) > 0.75 * height  # Other shapes may really have a low foot.
    skirt = min(0.35 * height, (8 if blocky else 5) * view.noise)
    body = mask & (view.heights > np.where(view.seen, skirt, min(2.5 * skirt, 0.5 * height)))
    return [make_part(view, piece) for piece in pieces(body, LEAST_AREA / view.cell**2)]


def make_part(view: Heightmap, mask: Array, neighbours: Array | None = None) -> Part:
    cut = bool((view.state[grown(mask, 1)] == OUTSIDE).any())
    top = shrunk(mask, 1.5 + 2.5 * view.blur / view.cell) & view.seen
    flat = _is_level(view, top) and bool(np.count_nonzero(top) > 0.15 * np.count_nonzero(mask))
    heights = view.heights[mask]
    outline, noise = trace_part(view, mask, _quantile(heights, 0.6) if flat else None, neighbours)
    return Part(view, mask, outline, noise, _quantile(heights, 0.95), flat, cut, neighbours)


def as_rounded(part: Part) -> Part | None:
    """A part that passed for flat, measured again as a curved one if its top sags towards its edge."""
    view = part.view
    top = shrunk(part.mask, 1.5 + 2.5 * view.blur / view.cell) & view.seen
    brim, middle = top & ~shrunk(top, 0.002 / view.cell), shrunk(top, 0.004 / view.cell)
    if not part.flat or middle.sum() < 16 or np.median(view.heights[middle]) - np.median(view.heights[brim]) < SAG:
        return None
    outline, noise = trace_part(view, part.mask, None, part.neighbours)
    return replace(part, outline=outline, noise=noise, flat=False)


def _is_level(view: Heightmap, cells: Array) -> bool:
    heights = view.heights[cells]
    return len(heights) > 0 and _quantile(heights, 0.96) - _quantile(heights, 0.08) < 0.001 + 3.6 * view.noise


def _quantile(values: Array, share: float) -> float:
    index = int(share * (len(values) - 1))
    return float(np.partition(values, index)[index])


def find_deck(view: Heightmap, mask: Array) -> Deck | None:
    return _find_deck(view, view.heights, mask & (view.heights > 0.4 * _quantile(view.heights[mask][::9], 0.6)))


def _find_deck(view: Heightmap, heights: Array, mask: Array, share: float = 0.35) -> Deck | None:
    """The level that most of the mask's rim shares, if it is broad and has something set in it."""
    stride = SHEET_STRIDE if mask.size > 20_000 else 2
    step, spacing = view.least_step, stride * view.cell
    few, on = heights[::stride, ::stride], np.ascontiguousarray(mask[::stride, ::stride])
    inward = cv2.distanceTransform(filled(on).view(np.uint8), cv2.DIST_L2, 3) * spacing
    skirt = 3 * view.blur + 0.5 * spacing
    rim = np.sort(few[on & (inward > skirt) & (inward <= skirt + max(0.004, spacing))])
    if len(rim) < 12:
        return None
    counts = np.searchsorted(rim, rim + step) - np.arange(len(rim))
    level = float(rim[counts.argmax() + counts.max() // 2])
    features = (inward > skirt + spacing) & ((np.abs(few - level) > step) | ~view.seen[::stride, ::stride])
    if counts.max() < share * len(rim) or features.sum() * spacing**2 < LEAST_AREA / 2:
        return None
    depths = _depths_below(view, heights, mask, level, stride)
    flat = cv2.morphologyEx((mask & (np.abs(depths) < step)).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    if not (found := pieces(flat.view(bool), LEAST_AREA / view.cell**2)):
        return None
    extent = max(found, key=np.count_nonzero)
    # The border of the view closes the pockets that it cuts.
    border = view.state == OUTSIDE
    if border.any():
        extent |= grown(border, 2) & grown(hull(extent), 2)
    return Deck(view, level, depths, filled(extent))


def deck_of(part: Part) -> Deck:
    """The top of a flat part."""
    view = part.view
    level = _quantile(view.heights[part.mask][::5], 0.5)
    return Deck(view, level, _depths_below(view, view.heights, part.mask, level, SHEET_STRIDE), filled(part.mask))


def _depths_below(view: Heightmap, heights: Array, mask: Array, level: float, stride: int) -> Array:
    """Below the gently bent sheet that the cells near `level` lie on."""
    few, on = heights[::stride, ::stride] - np.float32(level), np.ascontiguousarray(mask[::stride, ::stride])
    sheet, _ = fit_sheet(few, on, on & (np.abs(few) < 0.7 * view.least_step), 0.025 / (stride * view.cell), rounds=2)
    return cv2.resize(sheet, mask.shape[::-1]) + np.float32(level) - heights


def _holds_parts(deck: Deck) -> bool:
    features = deck.extent & (np.abs(deck.depths) > deck.view.least_step)
    area = deck.view.cell**2
    return bool(
        deck.extent.sum() * area > LEAST_FULL_KIT
        and LEAST_AREA < features.sum() * area < 0.8 * deck.extent.sum() * area
    )


def _find_pockets(deck: Deck) -> list[Pocket]:
    view, pockets = deck.view, []
    hollow = deck.extent & ((deck.depths > 0.8 * view.least_step) | (view.state == UNSEEN))
    hollow &= ~grown(view.state == OUTSIDE, 2)
    for window, mask in components(hollow, LEAST_AREA / view.cell**2, MARGIN):
        pockets += _measure_pocket(view.crop(window), deck.depths[window].copy(), mask, deck.level)
    return pockets


def _measure_pocket(view: Heightmap, depths: Array, mask: Array, rim: float) -> list[Pocket]:
    """The pocket under `mask` after any that lie in its floor, or nothing if it is only the gap around a part."""
    step, width = view.least_step, (LEAST_POCKET_WIDTH + view.blur) / view.cell
    whole, sunken = filled(mask), mask & (depths > 0.8 * step)
    floor = shrunk(sunken, width / 2) & view.seen
    if floor.sum() * view.cell**2 < LEAST_AREA / 4:
        if not shrunk(mask & ~view.seen, 1.5 * width).any():
            return []
        flaw = "the camera did not see its floor, so it may be empty or filled"
        return [Pocket(view, depths, trace_rim(view, mask.astype(np.float32), mask), rim, rim, flaw=flaw)]
    if not shrunk(sunken, width).any() and sunken.sum() < CRESCENT * hull(sunken).sum():
        return []
    around = grown(whole, 2 + 2 * view.blur / view.cell) & ~mask
    if (
        (depths[around] < -step).mean() > 0.2
        or (depths[whole] < -step).mean() > 0.1
        or _quantile(depths[floor], 0.9) < step
    ):
        return []
    outline = trace_rim(view, depths, sunken & (depths > min(0.45 * _quantile(depths[floor], 0.7), 7 * view.noise)))
    if (view.state[grown(whole, 4)] == OUTSIDE).any():
        return [Pocket(view, depths, outline, rim, rim, flaw="it runs out of the view or the workspace")]
    flat = _is_level(view, shrunk(floor, 1.5 * view.blur / view.cell))
    if not flat and (ledge := _find_deck(view, -depths, whole, 0.85)) and -ledge.level > step:
        under = _find_pockets(Deck(view, rim + ledge.level, ledge.depths, ledge.extent))
        if under and all(pocket.flat and not pocket.flaw for pocket in under):
            return [*under, Pocket(view, depths, outline, rim, rim + ledge.level, under=tuple(under))]
    smooth = cv2.blur(view.heights, (3, 3))[floor]
    seat = min(_quantile(smooth, 0.03) + 1.7 * view.noise, _quantile(smooth, 0.5))
    return [Pocket(view, depths, outline, rim, max(seat, 0.0), flat)]
