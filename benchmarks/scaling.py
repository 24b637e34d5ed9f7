"""A plan's time as a tray of equal blanks grows, with the view growing to hold it at the same resolution."""

import time
from dataclasses import replace

import numpy as np

import snugfit
from snugfit.geometry.poses import planar
from snugfit.synthetic import shapes
from snugfit.synthetic.bench import Bench
from snugfit.synthetic.render import INDUSTRIAL, render

PITCH = 0.04


def tray_frame(columns: int, rows: int) -> snugfit.Frame:
    rng, bench, blank = np.random.default_rng(5), Bench(), shapes.rectangle(0.024, 0.016, 0.012)
    middle = PITCH * columns / 2 + 0.03
    bench.add(shapes.rectangle(PITCH * columns + 0.01, PITCH * rows + 0.01, 0.013), planar(middle, 0, 0), shade=0.5)
    for column, row in np.ndindex(columns, rows):
        x, y = (column - (columns - 1) / 2) * PITCH, (row - (rows - 1) / 2) * PITCH
        bench.carve(blank, planar(middle + x, y, 0), INDUSTRIAL.clearance, 0.005)
        bench.add(blank, planar(x - middle, y, rng.uniform(0, 7)), 0.0)
    width, height = (int(side / 0.0008) for side in (4 * middle + 0.1, PITCH * rows + 0.16))
    return render(bench, replace(INDUSTRIAL, width=width, height=height, focal=1.5 / 0.0008, distance=1.5))


if __name__ == "__main__":
    for columns, rows in ((5, 5), (5, 10), (10, 10), (10, 20)):
        frame, seconds = tray_frame(columns, rows), []
        for _ in range(4):
            start = time.perf_counter()
            plan = snugfit.plan(frame)
            seconds.append(time.perf_counter() - start)
        print(f"{columns * rows:3} parts: {len(plan.steps):3} steps in {1000 * np.median(seconds[1:]):.0f} ms")
