"""What a slot can be found to hold."""

from dataclasses import dataclass
from typing import Literal

State = Literal["seated", "missing", "raised", "wrong part", "turned", "hidden"]


@dataclass(frozen=True)
class Finding:
    state: State
    reason: str
    misfit: float = 10.0  # About 2 where the slot looks as some step of the teaching did.
    covered: bool = False  # Hidden only by the part that belongs on top of it.
    rise: float = 0.0  # How much higher than taught the camera reports the kit here.

    @property
    def done(self) -> bool:
        return self.state == "seated" or self.covered
