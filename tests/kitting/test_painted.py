import numpy as np
import pytest
from support import FLOOR, SEATS, SPOTS, Layout, both_sensors, four_shapes

import snugfit
from snugfit.geometry.poses import planar
from snugfit.synthetic import shapes
from snugfit.synthetic.render import render

TOP = 0.012


def shadow_board(loose, shade=0.15):
    layout = Layout([], loose)
    for shape, seat in zip(four_shapes(), layout.seats, strict=True):
        layout.bench.paint(shape, seat, 0.0015, shade)
    return layout


@both_sensors
@pytest.mark.parametrize("shade", [0.15, 0.9])
def test_fills_dark_or_light_silhouettes(sensor, shade):
    layout = shadow_board(four_shapes(), shade)
    plan = snugfit.plan(render(layout.bench, sensor))
    assert plan.complete and len(plan.steps) == 4
    for step in plan.steps:
        index = int(np.argmin(np.linalg.norm(np.array(SPOTS) - step.pick[:2], axis=1)))
        assert (step.motion @ [*SPOTS[index], 0, 1])[:3] == pytest.approx([*SEATS[index], TOP + 0.002], abs=0.002)


def test_a_silhouette_with_its_part_on_it_is_not_filled_twice():
    layout = shadow_board(four_shapes()[:2])
    for shape, seat in list(zip(four_shapes(), layout.seats, strict=True))[1:]:
        layout.bench.add(shape, seat, base=TOP)
    plan = snugfit.plan(render(layout.bench))
    assert plan.complete and len(plan.steps) == 1 and len(plan.leftover_parts) == 1


@both_sensors
def test_a_part_that_sits_flush_is_no_silhouette(sensor):
    square = shapes.rectangle(0.045, 0.045, TOP - FLOOR)
    layout = Layout([square], [square], sensor)
    layout.bench.add(square, layout.seats[0], base=FLOOR, shade=0.15)
    assert snugfit.plan(render(layout.bench, sensor)).steps == []


def test_a_printed_box_beside_a_kit_is_only_a_leftover():
    layout = Layout(four_shapes()[:1], four_shapes()[:1])
    layout.bench.add(shapes.rectangle(0.11, 0.1), planar(-0.15, -0.1, 0))
    layout.bench.paint(shapes.polygon(6, 0.02), planar(-0.15, -0.1, 0), 0.0, 0.1)
    plan = snugfit.plan(render(layout.bench))
    assert plan.complete and len(plan.leftover_parts) == 1
