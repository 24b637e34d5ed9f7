"""Augmented training samples. Every image of a sample is a square of one size."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from snugfit.form2fit.images import NO_GRAY, at, inside, turning, warp
from snugfit.form2fit.labels import Example, Marks, Removed
from snugfit.form2fit.presets import STRIDE, Preset
from snugfit.geometry.poses import Array, Pose, apply, planar

Sample = dict[str, Array]

LEAST_SIDE = 96  # About what one output can sense.
TILES = 4  # Parts whose pixels are sampled, in each image of parts.
ANCHORS = 32  # Pixels sampled on each.
ELSEWHERE = 128  # Kit pixels sampled besides the anchors' own places.
STRAYS = 0.2  # The share of tiles drawn from all loose parts, due or not.


def stacked(samples: Sequence[Sample]) -> Sample:
    return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}


def side_for(kit_corners: Iterable[Array], preset: Preset) -> int:
    """A side that holds every kit at any turn, but no more than the preset's crop."""
    radius = max((_circle(corners)[1] for corners in kit_corners), default=0.0)
    side = int(np.ceil((radius + 4) / STRIDE)) * 2 * STRIDE
    side = max(side, LEAST_SIDE)
    return min(side, preset.crop or side)


def heat_sample(marks: Marks, side: int, preset: Preset, rng: np.random.Generator) -> Sample:
    """The image at a random turn, shifted no further than keeps its content in view, with labels and weights."""
    T, discs = planar(0, 0, rng.uniform(0, 2 * np.pi)) @ _stretch(preset, rng), np.vstack([marks.good, marks.bad])
    kept = apply(T, marks.corners)
    if np.ptp(kept, axis=0).max() >= side:  # It cannot all be kept, so keep one disc.
        spot = apply(T, rng.choice(discs)) if len(discs) else rng.dirichlet(np.full(len(kept), 0.3)) @ kept
        kept = spot + np.array([[-1], [1]]) * side / 5
    low = -kept.min(0)
    T[:2, 2] = low + rng.random(2) * (side - 1 - kept.max(0) - low)
    labels, weights = np.zeros((side, side), np.uint8), np.ones((side, side), np.float32)
    unknown = apply(T, marks.unknown)
    x, y = np.rint(unknown[inside(unknown, side)]).astype(int).T
    weights[y, x] = 0 if marks.tried_alone else preset.doubt
    weights = cv2.erode(weights, np.ones((2, 2), np.uint8))  # Closes the gaps that turning leaves between pixels.
    for index, centre in reversed(list(enumerate(np.rint(apply(T, discs)).astype(int).tolist()))):
        cv2.circle(labels, centre, preset.radius, (int(index < len(marks.good)),), cv2.FILLED)
        cv2.circle(weights, centre, preset.radius, (1,), cv2.FILLED)
    image = warp(marks.sight.cut(marks.of_kit), T, (side, side))
    _shade(image[None], _height_gain(preset, rng), _colour_blind(preset, rng), preset, rng)
    return {"images": image.astype(np.float16), "labels": labels, "weights": weights.astype(np.float16)}


def matching_sample(example: Example, side: int, preset: Preset, rng: np.random.Generator) -> Sample:
    """Turned views of the kit, then images of the parts, with the pixels to compare.

    "anchors" are pixels of the parts. "pool" holds the same kit pixels in every view, first each anchor's own place.
    "turns" is how many steps each view is from each anchor's true turn. The masks say which pixels count.
    "decoys" are where each anchor would land in each view, were its part set in the seat at that wrong turn.
    """
    due = example.due(preset.strict_order)
    focus = due[rng.integers(len(due))]
    views = _views(example, focus, side, preset, rng)
    near = [part for part in due if inside(apply(views[0], part.seat.mean(0)), side)]
    choices = [example.removed if rng.random() < STRAYS else near for _ in range(TILES * max(preset.mosaics, 1) - 1)]
    parts = [focus] + [(among or due)[rng.integers(len(among or due))] for among in choices]
    loose, tiles = _parts_images(example.sight.cut(False), parts, views, side, preset, rng)
    kit = example.sight.cut(True)
    images = np.stack([*(warp(kit, T, (side, side)) for T in views), *loose])
    gain, blind = _height_gain(preset, rng), _colour_blind(preset, rng)
    for group in (images[: len(views)], *images[len(views) :, None]):
        _shade(group, gain, blind, preset, rng)

    anchors, places, turns, decoys = [], [], [], []
    for part, T in zip(parts, tiles, strict=True):
        pixels = part.pixels[rng.integers(len(part.pixels), size=ANCHORS)]
        anchors.append(apply(T, pixels))
        places.append(apply(part.T_seat_part, pixels))
        middle = part.pixels.mean(0)
        decoys.append((views @ part.T_seat_part @ [*middle, 1])[:, None, :2] + anchors[-1] - apply(T, middle))
        left = views @ (part.T_seat_part @ np.linalg.inv(T))
        steps = np.abs(np.arctan2(left[:, 1, 0], left[:, 0, 0])) / preset.turn
        turns.append(steps if part in due else np.full(len(views), np.inf))
    pool = np.vstack([*places, _elsewhere(example, views[0], side, rng)])
    pool = pool @ views[:, :2, :2].transpose(0, 2, 1) + views[:, None, :2, 2]
    anchor, turn, shown = np.vstack(anchors), np.repeat(turns, ANCHORS, axis=0), inside(pool, side)
    anchored = inside(anchor, side)
    return {
        "images": images.astype(np.float16),
        "anchors": anchor.reshape(len(loose), -1, 2).astype(np.float32),
        "pool": pool.astype(np.float32),
        "decoys": np.hstack(decoys).astype(np.float32),
        "turns": turn.astype(np.float32),
        "shown": shown,
        "anchored": anchored,
        "matched": anchored & (turn.min(1) <= 0.5001) & shown[turn.argmin(1), np.arange(len(turn))],
    }


def _circle(points: Array) -> tuple[Array, float]:
    centre, radius = cv2.minEnclosingCircle(points.astype(np.float32))
    return np.array(centre), radius


def _views(example: Example, focus: Removed, side: int, preset: Preset, rng: np.random.Generator) -> Array:
    """(views, 3, 3) motions from the kit's pixels into each view. All of the kit stays in view, or else one seat."""
    stretch = _stretch(preset, rng)
    centre, radius = _circle(apply(stretch, example.kit_corners))
    if 2 * radius > side:
        centre, radius = _circle(apply(stretch, focus.seat))
    centre = centre + apply(planar(0, 0, rng.uniform(0, 2 * np.pi)), np.array([rng.random(), 0])) * (side / 2 - radius)
    first, steps = rng.uniform(0, 2 * np.pi), list(range(preset.rotations))
    if preset.views < preset.rotations:  # Each view comes with one that is easily mistaken for it.
        pairs = -(-preset.views // 2)
        apart = rng.choice(preset.rotations, pairs, p=_mistakable(focus, preset))
        steps = (rng.permutation(preset.rotations)[:pairs, None] + np.outer(apart, [0, 1])).ravel().tolist()
        del steps[preset.views :]
        if not preset.mosaics:  # The part cannot be turned to meet a view, so a view must meet the part.
            lying = np.linalg.inv(stretch @ focus.T_seat_part)
            first = np.arctan2(lying[1, 0], lying[0, 0]) + (rng.uniform(-0.5, 0.5) - steps[0]) * preset.turn
    middle = np.full(2, (side - 1) / 2)
    return np.array([turning(first + step * preset.turn, centre, middle) @ stretch for step in steps])


def _mistakable(part: Removed, preset: Preset) -> Array:
    """Odds for each number of steps, by how like itself the part's shape is when turned so far."""
    offsets, orders = (part.pixels - part.pixels.mean(0)) @ [1, 1j], np.arange(2, 7)[:, None]
    waves = np.abs((np.abs(offsets) ** 2 * np.exp(1j * orders * np.angle(offsets))).mean(1)) ** 2 + 1e-9
    likeness = waves @ np.cos(orders * np.arange(preset.rotations) * preset.turn) / waves.sum()
    odds = np.exp(5 * likeness)
    odds[[-1, 0, 1]] = 1e-9
    return odds / odds.sum()


def _parts_images(
    loose: Array, parts: list[Removed], views: Array, side: int, preset: Preset, rng: np.random.Generator
) -> tuple[list[Array], list[Pose]]:
    """The images, and for each part the motion from its pixels into its image."""
    if not preset.mosaics:
        T = turning(0, np.rint(parts[0].centre), np.full(2, side // 2))
        return [warp(loose, T, (side, side))], [T] * len(parts)
    images, tiles, scale = [], list[Pose](), float(np.linalg.norm(views[0, :2, :2], 2))
    for start in range(0, len(parts), TILES):
        four, image = parts[start : start + TILES], np.zeros((side, side, 2), np.float32)
        size = side // 2 if scale * max(part.radius for part in four) < side / 4 else side
        for index, part in enumerate(four):
            if size == side and index:
                tiles.append(tiles[-1])
                parts[start + index] = four[0]
                continue
            T = planar(0, 0, rng.uniform(-0.5, 0.5) * preset.turn) @ views[rng.integers(len(views))] @ part.T_seat_part
            play = rng.uniform(-1, 1, 2) * max(size / 2 - scale * part.radius - 2, 0)
            T = turning(0, apply(T, part.centre), size / 2 + play) @ T
            x, y = index % 2 * size, index // 2 * size
            image[y : y + size, x : x + size] = warp(loose, T, (size, size))
            tiles.append(planar(x, y, 0) @ T)
        images.append(image)
    return images, tiles


def _elsewhere(example: Example, T_view_kit: Pose, side: int, rng: np.random.Generator) -> Array:
    """Kit pixels: those in other seats first, then on the kit, then anywhere in view."""
    seats = np.vstack([part.seat for part in example.removed])
    anywhere = apply(np.linalg.inv(T_view_kit), rng.uniform(0, side - 1, (4 * ELSEWHERE, 2)))
    on_kit_first = np.argsort(~at(example.sight.kit, anywhere), kind="stable")
    chosen = seats[rng.integers(len(seats), size=ELSEWHERE // 2)], anywhere[on_kit_first[: 3 * ELSEWHERE // 8]]
    return np.vstack([*chosen, anywhere[-ELSEWHERE // 8 :]])


def _stretch(preset: Preset, rng: np.random.Generator) -> Pose:
    """Applied to a kit and its parts alike, this makes another kit."""
    if not preset.variety:
        return np.eye(3)
    x, y = np.exp(preset.variety * (rng.uniform(-0.2, 0.15) + rng.uniform(-0.2, 0.2, 2)))
    mirror = -1 if rng.random() < preset.variety / 2 else 1
    return np.diag([mirror * x, y, 1]) @ planar(0, 0, rng.uniform(0, 2 * np.pi))


def _height_gain(preset: Preset, rng: np.random.Generator) -> float:
    return float(np.exp(preset.variety * rng.uniform(-0.4, 0.5)))


def _colour_blind(preset: Preset, rng: np.random.Generator) -> bool:
    """Some cameras give no intensity."""
    return bool(rng.random() < 0.15 * preset.variety)


def _shade(images: Array, height_gain: float, blind: bool, preset: Preset, rng: np.random.Generator) -> None:
    if not preset.variety:
        return
    gray, heights = images[..., 0], images[..., 1]
    if blind:
        np.minimum(10 * gray, NO_GRAY, out=gray)
    else:
        gray *= np.float32(np.exp(preset.variety * rng.uniform(-0.5, 0.35)))
    heights *= np.float32(height_gain)
