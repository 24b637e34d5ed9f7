"""What each slot of a located kit holds."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from snugfit.geometry.poses import Array, Pose
from snugfit.geometry.raster import disc, filled, grown, pieces, shrunk, smooth_where
from snugfit.kitting.edges import trace_rim
from snugfit.kitting.scene import LEAST_AREA
from snugfit.kitting.taught.findings import Finding
from snugfit.kitting.taught.likeness import sample_seated
from snugfit.kitting.taught.locating import Pattern, locate, shading
from snugfit.kitting.taught.matching import compare_seated
from snugfit.kitting.taught.recipe import Recipe, Slot
from snugfit.kitting.taught.relief import Relief, relief_of
from snugfit.sensing.heightmap import Heightmap

NO_KIT = "the taught kit is not in view, or too much of it is covered or outside the view"


@dataclass(frozen=True, eq=False)
class Sighting:
    """One kit in view."""

    T_table_kit: Pose  # Planar.
    findings: list[Finding]  # One for each slot.
    exposure: float  # How much brighter than taught the kit looks.


def sight_kits(recipe: Recipe, view: Heightmap) -> list[Sighting]:
    """Of the ways round that a kit's own shape allows, the one that explains its slots best."""
    kits = ([_sight(recipe, view, T) for T in ways] for ways in locate(_pattern(recipe), view))
    return [min(ways, key=lambda way: sum(finding.misfit for finding in way.findings)) for ways in kits]


@lru_cache(8)
def _pattern(recipe: Recipe) -> Pattern:
    kit = recipe.kit
    if not recipe.stands:
        shades = shading(kit.look, kit.seen)
        return Pattern(kit, shades, shades, recipe.extent, False)
    low, high = kit.heights, kit.heights.copy()
    # A pocket that was empty throughout the teaching may be filled now.
    deck = np.quantile(low[recipe.extent][::5], 0.7)
    hollows = grown(shrunk(recipe.extent, 0.006 / kit.cell) & (low < deck - kit.least_step), 3)
    for slot in recipe.slots:
        window = kit.window_of(slot.filled)
        hollows[window] &= ~grown(slot.mask, 0.008 / kit.cell)
        np.maximum(high[window], slot.filled.heights, out=high[window], where=grown(slot.mask, 2))
    high[hollows] = deck + 0.015
    return Pattern(kit, low, high, recipe.extent, True)


def risen(low: Relief, high: Relief, wander: float = 1.0) -> Array:
    """The cells of `high` that noise, wandering edges and moving shadows cannot have lifted above `low`."""
    near = disc(wander * (0.001 + 1.2 * max(low.blur, high.blur, low.noise, high.noise)) / low.cell)
    least = np.maximum(cv2.erode(high.heights, near) - low.heights, high.heights - cv2.dilate(low.heights, near))
    return grown(shrunk((least > 1.2 * max(low.least_step, high.least_step)) & low.seen & high.seen, 1.5), 1.5)


def thing_between(low: Relief, high: Relief, core: Array) -> Array:
    """All the cells of whatever lies between two surfaces, given some that surely do."""
    rise = high.heights - low.heights
    noise, width = max(low.noise, high.noise), (0.0007 + 0.7 * low.blur) / low.cell
    skirt = max(min(0.3 * float(np.quantile(rise[core], 0.7)), 0.0003 + 2.8 * noise), 0.0003 + 2 * noise)
    thick = grown(shrunk(cv2.medianBlur(rise, 5) > skirt, width), width) | core
    # Beyond the core's own slope, a small patch is noise and a broad one is a thin stretch of the thing.
    near = grown(core, 2 + 2.5 * low.blur / low.cell)
    beyond = grown(shrunk(thick, width + 1.5), width + 2) & thick & ~near
    thick = np.any([thick & near, *pieces(beyond, max(LEAST_AREA / 2, (15 * noise) ** 2) / low.cell**2)], axis=0)
    joined = shrunk(grown(thick, 1 + low.blur / low.cell), 1 + low.blur / low.cell) | thick
    return filled(max(pieces(joined, 1), key=lambda piece: np.count_nonzero(piece & core)))


def levelled(now: Relief, taught: Relief, where: Array) -> Relief:
    """Without the slow bend by which two frames of the same surface differ."""
    change = (now.heights - taught.heights)[::2, ::2]
    same = (where & now.seen & taught.seen)[::2, ::2] & (np.abs(change) < 0.001 + 1.2 * taught.least_step)
    bend = smooth_where(change, shrunk(same, 1.5), 0.01 / now.cell, 0.003)
    return replace(now, heights=now.heights - bend.repeat(2, 0).repeat(2, 1)[: len(now.seen), : now.seen.shape[1]])


def _sight(recipe: Recipe, view: Heightmap, T_table_kit: Pose) -> Sighting:
    findings: dict[int, Finding] = {}
    changes = []
    for index, slot in reversed(list(enumerate(recipe.slots))):
        above = [findings[i] for i in findings if index in recipe.slots[i].under and findings[i].state != "missing"]
        if above:
            covered = all(finding.done for finding in above)
            findings[index] = Finding(
                "hidden", "the part above it hides it" if covered else "it is covered", 0, covered
            )
            continue
        grid = slot.filled
        raw = relief_of(view, T_table_kit, grid.origin, grid.seen.shape, grid.cell)
        around = ~grown(slot.mask, 0.004 / grid.cell) & raw.seen & slot.empty.seen
        changes.append((raw.look - slot.empty.look)[around][::9])
        now = levelled(raw, slot.empty, around)
        rise = float(np.mean((raw.heights - now.heights)[slot.mask]))
        findings[index] = replace(_examine(recipe, slot, now, view), rise=rise)
    exposure = float(np.median(np.concatenate([*changes, [0.0]])))
    return Sighting(T_table_kit, [findings[index] for index in range(len(recipe.slots))], exposure)


def _examine(recipe: Recipe, slot: Slot, now: Relief, view: Heightmap) -> Finding:
    cell, inner = now.cell, shrunk(slot.mask, (0.001 + now.blur) / now.cell)
    inner = inner if inner.any() else slot.mask
    if now.seen[inner].mean() < 0.35 * max(slot.empty.seen[inner].mean(), 0.3):
        return Finding("hidden", "the camera does not see it")
    rise, taught = now.heights - slot.empty.heights, slot.filled.heights - slot.empty.heights
    held = risen(slot.empty, now) & grown(slot.mask, 0.003 / cell)
    # What sits in a slot below is that slot's matter, unless it reaches well up into this one.
    own = inner & slot.empty.seen
    for lower in (recipe.slots[index] for index in slot.under):
        own &= (
            lower.outline.distance(now.to_table(np.indices(own.shape)[::-1].reshape(2, -1).T))[0].reshape(own.shape)
            > 0.004
        )
    own = shrunk(own, (0.001 + now.blur) / cell)
    foreign = (held & own & now.seen).sum() * cell**2 > LEAST_AREA / 2
    if not foreign and np.mean(rise[inner] > 0.5 * taught[inner]) < 0.5:
        return Finding("missing", "the slot is empty", 2.0)
    if np.mean(rise[inner] > 2 * taught[inner].max() + 0.01) > 0.2:
        return Finding("hidden", "something stands well above it")
    if not held.any():
        return Finding("wrong part", "it holds something other than the taught part")
    mask = thing_between(slot.empty, now, held)
    outline = trace_rim(now, rise, mask)
    has_look = recipe.has_intensity and view.source.frame.intensity is not None
    return compare_seated(sample_seated(now, mask, outline, has_look), slot)
