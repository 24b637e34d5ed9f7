"""Lessons from snugfit's episodes, and from the published benchmark."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from snugfit.datasets import kit_benchmark
from snugfit.datasets.episodes import Episode, Pull, Sample
from snugfit.datasets.episodes_files import find_episodes, read_episode
from snugfit.errors import InputError
from snugfit.form2fit.images import Sight, area_around, at, look, make_sight, pixels_of, relative_gray, spots, warp
from snugfit.form2fit.labels import NOWHERE, Example, Lessons, Marks, Removed
from snugfit.form2fit.presets import Preset
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import filled, grown, shrunk
from snugfit.geometry.threads import each
from snugfit.sensing.frame import Frame
from snugfit.sensing.heightmap import NO_TABLE, least_step, look_down

LYING = 0.8  # A part with less of its pixels where it was set down has been disturbed.
SIGMAS_PER_DEVIATION = 1.4826  # Of normal noise, from its median absolute deviation.


def read_lessons(folders: Sequence[Path], preset: Preset, split: str = "train", most: int | None = None) -> Lessons:
    """Each folder holds episodes, or is a kit of the benchmark, of which `split` is read. `most` are read from each."""

    lessons = Lessons()
    for folder in folders:
        if records := kit_benchmark.find_records(folder, split):
            parts = each(lambda path: from_record(kit_benchmark.read_record(path), preset), records[:most])
        elif episodes := find_episodes(folder):
            parts = each(lambda path: from_episode(read_episode(path), preset), episodes[:most])
        else:
            raise InputError(f"{folder} holds neither episodes from `snugfit collect` nor a kit of the benchmark")
        for part in parts:
            lessons.extend(part)
    return lessons


def earlier_pulls(folder: Path, preset: Preset) -> list[Marks]:
    """The suction labels of whatever episodes a folder already holds."""
    found = find_episodes(folder) if folder.is_dir() else []
    return [marks for path in found for marks in from_episode(read_episode(path), preset).suction]


def look_at(frame: Frame, on_kits: Array, preset: Preset) -> Sight:
    """The table, on which whatever stands around the (N, 3) points is a kit."""
    if (view := look_down(frame, None)) is None:
        raise InputError(NO_TABLE)
    sight = look(view, preset)
    return replace(sight, kit=area_around(sight, sight.to_pixels(on_kits)))


def from_episode(episode: Episode, preset: Preset) -> Lessons:
    lessons, samples = Lessons(), episode.samples()
    if not episode.pulls:
        return lessons
    on_kits = np.array([pull.point for pull in episode.pulls])
    sights = [look_at(frame, on_kits, preset) for frame in episode.frames]
    # Each part is measured once, in the frame after its removal, and carried into the others.
    numbers = [pull.frame + 1 for pull in episode.pulls if pull.motion is not None and pull.mask is not None]
    shapes = {number: (sample, _shape(sample, sights[number])) for number, sample in zip(numbers, samples, strict=True)}
    for number, sight in enumerate(sights):
        if not sight.kit.any():
            continue
        parts = {first: _removed(sight, *known) for first, known in shapes.items() if len(known[1])}
        if tries := [pull for pull in episode.pulls if pull.frame == number]:
            seated = [part.seat for first, part in parts.items() if first > number]
            lessons.suction.append(_pulled(sight, tries, seated))
        out = [part for first, part in parts.items() if first <= number and at(sight.loose, part.pixels).mean() > LYING]
        if not number:
            lessons.full_kits.append(sight)
        elif out and out[-1] is parts.get(number):
            lessons.examples.append(Example(sight, out))
            picks = np.array([part.pick for part in out])
            lessons.suction.append(Marks(sight, False, picks, NOWHERE, pixels_of(sight.loose)))
    return lessons


def _pulled(sight: Sight, tries: list[Pull], seated: list[Array]) -> Marks:
    good, bad = ([pull.point for pull in tries if (pull.motion is None) == failed] for failed in (False, True))
    good_at, bad_at = (sight.to_pixels(np.reshape(points, (-1, 3))) for points in (good, bad))
    return Marks(sight, True, good_at, bad_at, np.vstack(seated or [pixels_of(sight.kit)]), tried_alone=not seated)


def _shape(sample: Sample, sight: Sight) -> Array:
    """One point for each pixel of the loose part."""
    covered = shrunk(grown(spots(sight, sight.to_pixels(sample.points)), 1), 1)
    return sight.to_frame(pixels_of(covered & shrunk(sight.loose, 1)))


def _removed(sight: Sight, sample: Sample, shape: Array) -> Removed:
    return Removed(sight.to_pixels(shape), sight.to_pixels(sample.pick), sight.pixel_motion(sample.motion, sample.pick))


def from_record(record: kit_benchmark.Record, preset: Preset) -> Lessons:
    before, after = (_halved(stage, preset) for stage in (record.before, record.after))
    if not (before.kit.any() and after.kit.any() and after.loose.any()):
        raise InputError("a benchmark sample must show a kit in its right half, and after the pull a part in its left")
    scale = kit_benchmark.PIXEL / preset.pixel
    pixels, pick, place = record.part * scale, record.after.cup * scale, record.before.cup * scale
    T_seat_part = after.pixel_motion(record.motion, after.to_frame(pick[None])[0])
    suction = [
        Marks(before, True, place[None], NOWHERE, record.hole * scale),
        Marks(after, False, pick[None], NOWHERE, pixels_of(after.loose)),
    ]
    return Lessons([Example(after, [Removed(pixels, pick, T_seat_part)])], suction)


def _halved(stage: kit_benchmark.Stage, preset: Preset) -> Sight:
    table = float(np.median(stage.heights))
    noise = SIGMAS_PER_DEVIATION * float(np.median(np.abs(stage.heights - table)))
    scale = kit_benchmark.PIXEL / preset.pixel
    image = cv2.merge([relative_gray(stage.gray, stage.gray), stage.heights - np.float32(table)])
    image = warp(image, np.diag([scale, scale, 1]), np.array(stage.gray.shape[::-1]) * scale)
    T_world_pixel = np.diag([preset.pixel, preset.pixel, 1, 1])
    T_world_pixel[:3, 3] = (*kit_benchmark.ORIGIN, table)
    sight = make_sight(image[..., 0], image[..., 1], least_step(noise) + 0.001, T_world_pixel, preset)
    kit = filled(sight.standing)
    kit[:, : kit.shape[1] // 2] = False
    return replace(sight, kit=kit)
