"""Scenes and sample data that several test files use."""

import os
from pathlib import Path

import numpy as np
import pytest

from snugfit.geometry.poses import planar, yaw
from snugfit.synthetic import shapes
from snugfit.synthetic.bench import Bench
from snugfit.synthetic.render import CONSUMER, INDUSTRIAL

DATA = Path(os.environ.get("SNUGFIT_DATA", Path(__file__).parents[2] / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the sample data is absent: set SNUGFIT_DATA to its folder")

CLEARANCE = {INDUSTRIAL: 0.0015, CONSUMER: 0.0024}
both_sensors = pytest.mark.parametrize("sensor", [INDUSTRIAL, CONSUMER], ids=["industrial", "consumer"])
FLOOR, RIM = 0.004, 0.012
SEATS = [(0.075, 0.05), (0.185, 0.05), (0.075, -0.05), (0.185, -0.05)]
SPOTS = [(-0.24, 0.06), (-0.12, 0.06), (-0.24, -0.06), (-0.12, -0.06), (-0.18, 0.16), (-0.18, -0.16)]


class Layout:
    """A board with pockets for some shapes, and other shapes lying beside it, all turned at random."""

    def __init__(self, pockets, loose, sensor=INDUSTRIAL, seed=0):
        rng = np.random.default_rng(seed)
        self.bench, self.parts = Bench(), []
        self.bench.add(shapes.rectangle(0.23, 0.21, RIM), planar(0.13, 0, 0), shade=0.5)
        self.seats = [planar(*seat, rng.uniform(-3, 3)) for seat in SEATS]
        for shape, seat in zip(pockets, self.seats, strict=False):
            self.bench.carve(shape, seat, CLEARANCE[sensor], FLOOR)
        for shape, spot in zip(loose, SPOTS, strict=False):
            self.lay(shape, planar(*spot, rng.uniform(-3, 3)))

    def lay(self, shape, T):
        self.parts.append((shape, T))
        self.bench.add(shape, T)

    def picked(self, step):
        return min(self.parts, key=lambda part: np.linalg.norm(part[1][:2, 2] - step.pick[:2]))

    def rest_height(self, step):
        shape, T = self.picked(step)
        return self.bench.rest_height(shape, planar(*step.motion[:2, 3], yaw(step.motion)) @ T)

    def seated(self, plan):
        return [self.rest_height(step) == pytest.approx(FLOOR) for step in plan.steps]


def four_shapes():
    return [shapes.ell(0.036), shapes.arrow(0.036), shapes.tee(0.036), shapes.polygon(5, 0.028)]
