"""Running a trained model, with no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

from snugfit.files import PathLike
from snugfit.form2fit.images import Sight, corners, warp, window
from snugfit.form2fit.presets import Preset
from snugfit.geometry.poses import Array, apply, invert, planar
from snugfit.training.models import Model, read_model

KIND = "form2fit"
SHIPPED = Path(__file__).parent / "shipped"


@dataclass(frozen=True, eq=False)
class Networks:
    model: Model
    preset: Preset

    def heat(self, name: str, sight: Sight, of_kit: bool) -> Array:
        """The suction or the place network's (H, W) answer, from 0 to 1, for the kits or for the loose parts."""
        return heat_by(lambda image: self.model.run(name, image)[0], sight, of_kit, self.preset)

    def describe(self, sight: Sight, of_kit: bool, pixels: Array) -> Array:
        """(turns, N, d) descriptors of (N, 2) pixels: of the kits at every turn, or of the parts as they lie."""
        image, content, described = sight.cut(of_kit), corners(sight.mask(of_kit)), []
        for step in range(self.preset.rotations if of_kit else 1):
            T, size = window(content, pixels, planar(0, 0, step * self.preset.turn), self.preset)
            at = apply(T, pixels)[None].astype(np.float32)
            described.append(self.model.run("matching", as_input(warp(image, T, size)), at)[0])
        return np.concatenate(described)


def load_networks(folder: PathLike | None = None) -> Networks:
    """The model in `folder`, or the shipped one."""
    model = read_model(SHIPPED if folder is None else folder, KIND)
    return Networks(model, Preset().changed(model.settings))


def heat_by(network: Callable[[Array], Array], sight: Sight, of_kit: bool, preset: Preset) -> Array:
    mask = sight.mask(of_kit)
    if not mask.any():
        return np.zeros(mask.shape, np.float32)
    content = corners(mask)
    T, size = window(content, content, np.eye(3), preset)
    logits = network(as_input(warp(sight.cut(of_kit), T, size)))[0, 0]
    return warp(expit(logits), invert(T), mask.shape[::-1])


def as_input(image: Array) -> Array:
    return np.ascontiguousarray(image.transpose(2, 0, 1)[None])
