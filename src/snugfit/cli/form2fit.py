"""Training and scoring Form2Fit."""

from collections.abc import Callable

TRAIN: dict[str, Callable[..., None]] = {}
EVAL: dict[str, Callable[..., None]] = {}
