"""The one exception that snugfit raises on purpose, and the verdicts that results carry instead."""

from typing import Literal

Verdict = Literal["confident", "ambiguous", "failed"]


class InputError(ValueError):
    """The input cannot be used. The message says why, and what would work."""
