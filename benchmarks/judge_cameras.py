"""The judge's three cameras, pointed at snugfit's own scenes. For measuring only: nothing is trained on them."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import snugfit
from snugfit.geometry.poses import apply, rigid
from snugfit.synthetic.raycast import cast
from snugfit.synthetic.render import lit_by


def judge_camera(judge: Path, name: str, rng: np.random.Generator):
    """A function from a mesh to a frame."""
    sys.path.append(str(judge))
    import kit_camera

    class Camera(kit_camera.Camera):
        def _look(self, mesh, offsets):
            return [self._view(mesh, offset) for offset in offsets]

        def _view(self, mesh, offset):
            T = self.T_world_camera @ rigid(np.eye(3), [offset, 0, 0])
            depth, face = cast(mesh, lens, T)
            lit, facing = lit_by(mesh, depth, face, lens, T, self.sensor.baseline - offset)
            points = apply(T, np.dstack([lens.rays * depth[..., None], depth]))
            return kit_camera.View(depth, points, facing, ~lit, mesh.shades[face])

    camera = Camera(kit_camera.SENSORS[name], rng)
    lens = snugfit.Camera(camera.sensor.width, camera.sensor.height, camera.K)

    def shoot(mesh):
        with TemporaryDirectory() as folder:
            depth, calibration, gray = (Path(folder, file) for file in ("depth.png", "camera.json", "gray.png"))
            camera.capture(mesh, depth, gray)
            camera.write_calibration(calibration, np.eye(4))
            return snugfit.read_frame(depth, calibration, gray)

    return shoot
