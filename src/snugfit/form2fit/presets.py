"""Every size and setting of Form2Fit, as the supplement gives them and as two cores can afford them."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from snugfit.errors import InputError

NETWORKS = ("suction", "place", "matching")
STRIDE = 4  # Of the encoder. An image's sides are multiples of it.


@dataclass(frozen=True)
class Preset:
    """The defaults are the supplement's. Lengths are in pixels, but for `pixel` itself."""

    pixel: float = 0.002
    subtract_background: bool = True
    widths: tuple[int, ...] = (64, 128, 256, 512, 256, 128, 64)  # Table I: the first convolution, then six blocks.
    dilation: int = 2  # Of the widest block.
    descriptor: int = 64
    rotations: int = 20
    border: int = 64  # Blank pixels kept around what a network is shown.
    radius: int = 6  # Of the disc that labels a pull.
    dice: float = 5.0
    doubt: float = 0.0  # The weight, as a negative, of the rest of a part that was pulled.
    margin: float = 8.0
    non_matches: int = 5  # For each match.
    hard_negatives: bool = True
    draws: int = 1  # Up to this many are drawn for each non-match, and the nearest are kept.
    decoys: bool = False  # One non-match is the same spot of the same seat, at a wrong turn.
    kit_against_itself: bool = False  # Half of the non-matches are between two turns or places of the kit.
    slack: float = 0.5  # A turn within this many steps of the true one is no non-match.
    strict_order: bool = True  # Only the part just removed is a positive. Otherwise so is any that covers no gap.
    crop: int = 0  # The side of training images; 0 holds the whole kit.
    views: int = 20  # Turns of the kit in one training sample.
    mosaics: int = 0  # Images of four turned parts in one sample; 0 shows the parts as they lie.
    variety: float = 0.0  # From 0 to 1: mirroring, stretching and shading, for a model meant for unseen kits.
    batch: int = 8  # Of the suction and place networks.
    matching_batch: int = 1
    rate: float = 1e-4
    anneal: bool = False
    weight_decay: float = 3e-6
    epochs: tuple[int, ...] = (75, 200, 500)  # Of the suction, place and matching networks.

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            object.__setattr__(self, field.name, _checked(field.name, value, field.default))
        if self.crop % (2 * STRIDE) or 0 < self.crop < 32:
            raise InputError(f"crop must be 0, or a multiple of {2 * STRIDE} from 32 up, not {self.crop}")
        if not 0.0005 <= self.pixel <= 0.01:
            raise InputError(f"pixel is in metres, from 0.0005 to 0.01, so it cannot be {self.pixel:g}")
        if self.variety > 1 or not 2 <= self.rotations <= 360:
            raise InputError("variety is at most 1, and rotations are from 2 to 360")

    @property
    def turn(self) -> float:
        """Radians between two rotations."""
        return 2 * math.pi / self.rotations

    @property
    def reach(self) -> int:
        """No pixel further than this from another changes its output."""
        return 48 + 2 * STRIDE * self.dilation

    def changed(self, settings: Mapping[str, Any]) -> "Preset":
        if unknown := set(settings) - set(names := [field.name for field in fields(self)]):
            raise InputError(f"there is no setting {min(unknown)!r}: choose from {', '.join(names)}")
        return replace(self, **settings)


_MAY_BE_ZERO = {"border", "dice", "doubt", "slack", "crop", "mosaics", "variety", "weight_decay"}


def _checked(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, tuple):
        if not isinstance(value, list | tuple) or len(value) != len(default):
            raise InputError(f"{name} must be a list of {len(default)} numbers, such as {list(default)}")
        return tuple(_checked(name, item, default[0]) for item in value)
    if type(value) not in ((int, float) if isinstance(default, float) else (type(default),)):
        raise InputError(f"{name} must be like {json.dumps(default)}, not {value!r}")
    if not isinstance(value, bool) and not (0 < value <= 4096 or (value == 0 and name in _MAY_BE_ZERO)):
        raise InputError(f"{name} cannot be {value}")
    return value


PRESETS = {
    "paper": Preset(),
    "small": Preset(
        widths=(8, 24, 48, 64, 48, 32, 24),
        dilation=1,
        descriptor=24,
        border=8,
        doubt=0.25,
        draws=16,
        decoys=True,
        kit_against_itself=True,
        slack=1.0,
        strict_order=False,
        crop=96,
        views=4,
        mosaics=2,
        batch=4,
        rate=3e-3,
        anneal=True,
        epochs=(2, 2, 15),
    ),
}


def choose_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"preset must be one of {', '.join(PRESETS)}, not {name!r}")
    return PRESETS[name]


def parse_settings(texts: Sequence[str]) -> dict[str, Any]:
    """From "name=value", with each value in JSON."""
    settings = {}
    for text in texts:
        name, _, value = text.partition("=")
        try:
            settings[name.strip()] = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise InputError(f"write a setting like margin=5 or hard_negatives=false, not {text!r}") from error
    return settings
