"""snugfit tells a robot how parts fit, from depth images, with no CAD and no tuning."""

from importlib import import_module
from typing import TYPE_CHECKING

from snugfit.errors import InputError

if TYPE_CHECKING:
    from snugfit.api import plan
    from snugfit.kitting.results import Plan, Step
    from snugfit.sensing.camera import Camera
    from snugfit.sensing.camera_files import read_camera
    from snugfit.sensing.frame import Frame, read_frame
    from snugfit.sensing.heightmap import Heightmap, heightmap

# Names load on first use, so that `snugfit --help` does not wait for numba and OpenCV.
_HOMES = {
    "api": ["plan"],
    "kitting.results": ["Plan", "Step"],
    "sensing.camera": ["Camera"],
    "sensing.camera_files": ["read_camera"],
    "sensing.frame": ["Frame", "read_frame"],
    "sensing.heightmap": ["Heightmap", "heightmap"],
}

__all__ = [
    "Camera",
    "Frame",
    "Heightmap",
    "InputError",
    "Plan",
    "Step",
    "heightmap",
    "plan",
    "read_camera",
    "read_frame",
]


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"snugfit.{module}"), name)
    raise AttributeError(f"module 'snugfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
