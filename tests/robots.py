"""Cells that the product takes for real ones. A simulation stands behind them."""

import signal
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from snugfit import Camera, Frame
from snugfit.cell.simulated import WORKSPACE, SimulatedCell
from snugfit.geometry.poses import invert, rigid
from snugfit.synthetic.kits import board
from snugfit.synthetic.render import INDUSTRIAL
from snugfit.synthetic.world import lay_out

__all__ = ["WORKSPACE", "Robot", "simulated"]


def simulated(count=2, seed=0, filled=False, sensor=INDUSTRIAL, **options):
    rng = np.random.default_rng(seed)
    return SimulatedCell(lay_out([board(rng, sensor.clearance, count)], rng, filled), sensor, rng, **options)


class Robot:
    """It counts its calls, and raises `faults[name]` from the method of that name."""

    def __init__(self, inner=None, **faults):
        self.inner, self.faults, self.calls = inner or simulated(), faults, []

    def _call(self, name, *poses):
        self.calls.append(name)
        if name in self.faults:
            raise self.faults[name]
        return getattr(self.inner, name)(*poses)

    def capture(self):
        return self._call("capture")

    def pick(self, above, at):
        return self._call("pick", above, at)

    def place(self, above, at):
        self._call("place", above, at)


class FullKit(Robot):
    def __init__(self):
        super().__init__(simulated(filled=True))


class OnAWrist(Robot):
    """Its base is turned, tipped a little and well below the table, and its camera is on the tool."""

    T_base_table = rigid(Rotation.from_euler("xz", [1.5, 90], degrees=True).as_matrix(), [0.5, 0.1, 0.3])
    T_tool_camera = rigid(Rotation.from_euler("z", 30, degrees=True).as_matrix(), [0.05, 0, 0.02])
    fence = ((0.27, -0.25, 0.28), (0.73, 0.45, 0.6))

    def capture(self):
        frame = super().capture()
        camera = Camera(frame.camera.width, frame.camera.height, frame.camera.K, T_tool_camera=self.T_tool_camera)
        T_base_tool = self.T_base_table @ frame.T_world_camera @ invert(self.T_tool_camera)
        return Frame(frame.depth, camera, frame.intensity, T_base_tool)

    def _call(self, name, *poses):
        return super()._call(name, *(invert(self.T_base_table) @ T for T in poses))


class Terminated(Robot):
    def place(self, above, at):
        signal.raise_signal(signal.SIGTERM)


class Chatty(Robot):
    def capture(self):
        print("camera connected")
        return super().capture()


class Tripping(Robot):
    def __init__(self):
        super().__init__(place=RuntimeError("protective stop"))


SMALL = replace(INDUSTRIAL, width=128, height=96, focal=137.5)
