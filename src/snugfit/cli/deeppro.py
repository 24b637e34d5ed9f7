"""Training and scoring DeepPRO."""

from collections.abc import Callable

TRAIN: dict[str, Callable[..., None]] = {}
EVAL: dict[str, Callable[..., None]] = {}
