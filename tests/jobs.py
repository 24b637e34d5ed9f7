"""Shop-floor jobs that are laid out by hand, with the test of whether a plan's steps seat their parts."""

from dataclasses import replace

import numpy as np
import shapely

import snugfit
from snugfit.geometry.poses import apply, level_part, planar
from snugfit.synthetic import shapes
from snugfit.synthetic.bench import Bench
from snugfit.synthetic.blocks import Block, moved
from snugfit.synthetic.render import INDUSTRIAL, render

KIT = planar(0.14, 0.01, 0.12)
SPOTS = [(x, y) for x in (-0.08, -0.16, -0.24) for y in (-0.12, -0.04, 0.04, 0.12)]
SOURCE = (-0.33, -0.2, -0.01), (-0.01, 0.2, 0.15)
SHARP = replace(INDUSTRIAL, width=1100, height=760, focal=1250.0, distance=0.8, baseline=0.14, noise=0.0001)


def disc(diameter, height=0.012):
    return shapes.polygon(48, diameter / 2, height)


def lattice(columns, rows, pitch):
    return [
        planar((x - (columns - 1) / 2) * pitch, (y - (rows - 1) / 2) * pitch, 0)
        for y in range(rows)
        for x in range(columns)
    ]


class Job:
    """Poses of pockets and fixtures are in the kit's frame, and those of loose parts in the world's."""

    def __init__(self, size=(0.2, 0.2), rim=0.016, base=0.0, T_world_kit=KIT, seed=0):
        self.bench, self.parts, self.seats, self.T = Bench(), [], [], T_world_kit
        self.rng, self.rim = np.random.default_rng(seed), base + rim
        if size:
            self.bench.add(shapes.rectangle(*size, rim), self.T, base, shade=0.5)

    def pocket(self, shape, T, depth=0.01, clearance=0.0015):
        self.bench.carve(shape, self.T @ T, clearance, self.rim - depth)
        self.seats.append((shape, self.T @ T, self.rim - depth))

    def fixture(self, shape, T, base):
        self.bench.add(shape, self.T @ T, base, shade=0.5)

    def seat(self, *indices):
        for shape, T, floor in (self.seats[index] for index in indices):
            self.bench.add(shape, T, floor)
        self.seats = [seat for index, seat in enumerate(self.seats) if index not in indices]

    def lay(self, shape, T=None, base=0.0, area=None):
        """`area` is its outline if that has bores."""
        T = planar(*SPOTS[len(self.parts)], self.rng.uniform(-3, 3)) if T is None else T
        self.parts.append((shape, T, base, area or shape.area))
        self.bench.blocks.append(Block(moved(area or shape.area, T), base, base + shape.height, 0.75))

    def frame(self, sensor=SHARP, tilt=7, seed=0):
        return render(self.bench, sensor, sensor.camera(tilt), seed)

    def plan(self, sensor=SHARP, **options):
        return snugfit.plan(self.frame(sensor), **options)

    def outcomes(self, plan):
        found, free = [], list(self.seats)
        for step in plan.steps:
            cup = shapely.Point(step.pick[:2]).buffer(0.004)
            held = [part for part in self.parts if moved(part[3], part[1]).contains(cup)]
            if not held:
                found.append("missed pick")
                continue
            shape, T, base, area = held[0]
            T = level_part(step.motion, np.append(T[:2, 2], base)) @ T
            seat = next((s for s in free if s[0] is shape and np.linalg.norm(s[1][:2, 2] - T[:2, 2]) < 0.008), None)
            rest = max(block.top for block in self.bench.blocks if shapely.intersects(block.area, moved(area, T)))
            fall = apply(step.motion, np.append(held[0][1][:2, 2], base))[2] - rest
            found.append(
                "wrong pocket"
                if not seat
                else "jammed"
                if rest > seat[2] + 1e-4
                else "seated"
                if -0.002 < fall < 0.006
                else "wrong height"
            )
            free = [other for other in free if other is not seat]
        return found

    def assert_filled(self, plan):
        assert self.outcomes(plan) == ["seated"] * len(self.seats), [
            each.reason for each in plan.withheld + plan.leftover_parts
        ]
        assert plan.complete, [plan.reason, *(each.reason for each in plan.empty_pockets)]


def four_pockets(job, **how):
    kinds = [shapes.ell(0.03), shapes.tee(0.03), shapes.rectangle(0.05, 0.028), disc(0.034)]
    for shape, T in zip(kinds, lattice(2, 2, 0.09), strict=True):
        job.pocket(shape, T, **how)
    return kinds


def blanks(columns=4, rows=5, height=0.018, **how):
    """A tray with thin walls."""
    job, blank = Job((0.03 * columns + 0.012, 0.03 * rows + 0.012), **how), disc(0.024, height)
    for T in lattice(columns, rows, 0.03):
        job.pocket(blank, T, 0.012, 0.0012)
    return job, blank
