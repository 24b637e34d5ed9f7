"""The suction network chooses where to pull during `snugfit collect`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from snugfit.errors import needs_extra
from snugfit.form2fit.images import Sight, area_around, at, look, pixels_of
from snugfit.form2fit.inference import load_networks
from snugfit.geometry.poses import Array
from snugfit.geometry.raster import shrunk
from snugfit.sensing.frame import Frame
from snugfit.sensing.heightmap import look_down


class Puller:
    """Pulls at the hottest pixel, and learns nothing."""

    def __init__(self, folder: Path | None) -> None:
        self.networks = load_networks(folder)
        self.networks.model.session("suction")
        self.sight: Sight | None = None  # Behind the last choice.

    def heat(self, sight: Sight) -> Array:
        return self.networks.heat("suction", sight, True)

    def choose(self, frame: Frame, allowed: Callable[[Array], Array]) -> Array | None:
        """A point of the world. `allowed` says which of (N, 3) points lie on a kit and are still to be tried."""
        if (view := look_down(frame, None)) is None:
            return None
        sight = look(view, self.networks.preset)
        pixels = pixels_of(shrunk(sight.standing, 2))
        if not len(pixels) or not len(pixels := pixels[allowed(sight.to_frame(pixels))]):
            return None
        self.sight = sight = replace(sight, kit=area_around(sight, pixels))
        heat = at(self.heat(sight), pixels)
        return sight.to_frame(pixels[[heat.argmax()]])[0]

    def learn(self, frame: Frame, point: Array, held: bool) -> None:
        pass

    def close(self) -> None:
        pass


def load_puller(folder: Path, online: bool, episodes: Path | None = None) -> Puller:
    """With `online`, the model in `folder` goes on learning. Its replay begins with the pulls in `episodes`."""
    if not online:
        return Puller(folder)
    needs_extra("train")
    from snugfit.form2fit.online import LearningPuller
    from snugfit.form2fit.sources import earlier_pulls

    return LearningPuller(folder, earlier_pulls(episodes, load_networks(folder).preset) if episodes else [])
