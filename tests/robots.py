"""Cells that the product takes for real ones. A simulation stands behind them."""

from dataclasses import replace

import numpy as np

from snugfit.cell.simulated import WORKSPACE, SimulatedCell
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


class Chatty(Robot):
    def capture(self):
        print("camera connected")
        return super().capture()


class Tripping(Robot):
    def __init__(self):
        super().__init__(place=RuntimeError("protective stop"))


SMALL = replace(INDUSTRIAL, width=128, height=96, focal=137.5)
