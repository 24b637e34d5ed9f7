"""A kit with printed parts and a lid, to be taught, filled and checked."""

from dataclasses import replace

import numpy as np

import snugfit
from snugfit.geometry.poses import invert, planar, yaw
from snugfit.synthetic import shapes
from snugfit.synthetic.bench import Bench
from snugfit.synthetic.render import INDUSTRIAL, render

RIM = 0.02
# In the order of filling: each part, its seat in the kit, and the height of its floor.
SLOTS = [
    (replace(shapes.rectangle(0.045, 0.03, 0.008), printed=True), planar(-0.04, 0.03, 0.2), 0.005),
    (shapes.rectangle(0.07, 0.055, 0.007), planar(-0.04, 0.03, 0.2), 0.013),
    (replace(shapes.polygon(48, 0.024, 0.014), printed=True), planar(0.05, 0.035, 1.0), 0.011),
    (shapes.ell(0.034), planar(0.03, -0.04, 2.0), 0.012),
]
SPOTS = [planar(-0.25, 0.1, 1), planar(-0.14, 0.1, 2.5), planar(-0.25, -0.02, -2), planar(-0.14, -0.1, 0.5)]
TAUGHT_AT, MOVED_TO = planar(0.12, 0, 0.1), planar(0.15, 0.03, 2.8)


def scene(filled=(), loose=(), T_world_kit=TAUGHT_AT, sensor=INDUSTRIAL):
    bench = Bench()
    bench.add(shapes.rectangle(0.2, 0.17, RIM), T_world_kit, shade=0.5)
    for shape, seat, floor in SLOTS[::-1]:
        bench.carve(shape, T_world_kit @ seat, sensor.clearance, floor)
    for index in filled:
        shape, seat, floor = SLOTS[index]
        bench.add(shape, T_world_kit @ seat, base=floor)
    for index in loose:
        bench.add(SLOTS[index][0], SPOTS[index])
    return bench


def disassembly(sensor=INDUSTRIAL, in_view=True):
    benches = [scene(range(left), range(left, 4) if in_view else (), sensor=sensor) for left in range(4, -1, -1)]
    return [render(bench, sensor, seed=seed) for seed, bench in enumerate(benches)]


def taught(sensor=INDUSTRIAL):
    return snugfit.teach(disassembly(sensor))


def errors(step, index, T_world_kit=MOVED_TO):
    """How far from its seat the step leaves part `index`: in the plane, in angle and in height."""
    _, seat, floor = SLOTS[index]
    off = invert(T_world_kit @ seat) @ planar(*step.motion[:2, 3], yaw(step.motion)) @ SPOTS[index]
    return np.linalg.norm(off[:2, 2]), abs(yaw(off)), abs(step.place[2] - step.pick[2] - floor - 0.002)
