"""The commands that drive and calibrate a cell."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
