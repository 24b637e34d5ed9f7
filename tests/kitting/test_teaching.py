from dataclasses import replace

import numpy as np
import pytest
import shapely
from support import DATA, needs_data
from taught_kits import MOVED_TO, RIM, SLOTS, TAUGHT_AT, disassembly, errors, scene

import snugfit
from snugfit.geometry.outline import area_and_centre
from snugfit.geometry.poses import planar
from snugfit.synthetic import shapes
from snugfit.synthetic.bench import Bench
from snugfit.synthetic.render import CONSUMER, render


def test_learns_the_order_and_what_covers_what(recipe):
    areas = [shape.area.area for shape, *_ in SLOTS]
    assert [area_and_centre(slot.outline)[0] for slot in recipe.slots] == pytest.approx(areas, rel=0.25)
    assert [slot.under for slot in recipe.slots] == [(), (0,), (), ()]
    assert [slot.height for slot in recipe.slots] == pytest.approx([shape.height for shape, *_ in SLOTS], abs=0.001)


def test_a_nudged_kit_with_a_hand_at_the_edge_and_the_parts_carried_off():
    frames = []
    for left in range(4, -1, -1):
        bench = scene(range(left), (), planar(0.12 + 0.011 * left, 0.004 * left, 0.1 - 0.06 * left))
        if left % 2 == 0:  # It reaches in from outside the view, as far as the kit's edge.
            bench.add(shapes.rectangle(0.06, 0.34, 0.035), planar(0.16, -0.26 + 0.004 * left, 0))
        frames.append(render(bench, seed=left))
    plan = snugfit.plan(render(scene((), range(4), MOVED_TO)), snugfit.teach(frames))
    assert plan.complete and all(errors(step, index)[0] < 0.001 for index, step in enumerate(plan.steps))


def test_a_kit_that_was_not_full_teaches_only_what_left_it():
    recipe = snugfit.teach([render(scene([2, 3])), render(scene([2]), seed=1), render(scene(), seed=2)])
    plan = snugfit.plan(render(scene([0, 1], [2, 3], MOVED_TO)), recipe)
    assert len(recipe.slots) == 2 and plan.complete
    assert all(errors(step, index)[0] < 0.001 for index, step in zip([2, 3], plan.steps, strict=True))


@pytest.mark.parametrize(("kept", "message"), [([0, 1, 1, 2], "frame 2, nothing"), ([0, 2, 3], "frame 1, 2 things")])
def test_a_frame_that_does_not_follow_is_named(kept, message):
    frames = disassembly(in_view=False)
    with pytest.raises(snugfit.InputError, match=message):
        snugfit.teach([frames[index] for index in kept])


def test_frames_in_the_order_of_assembly_and_too_few_frames_are_refused():
    frames = disassembly()
    for wrong in (frames[::-1], frames[:1], [render(Bench())] * 2, ["a.png", "b.png"]):
        with pytest.raises(snugfit.InputError):
            snugfit.teach(wrong)


@pytest.mark.parametrize("seed", range(3))
def test_two_frames_part_neighbours_that_a_blurring_camera_joins(seed):
    part, sensor = shapes.rectangle(0.04, 0.03, 0.03), replace(CONSUMER, smear_px=4.0)
    seats = [TAUGHT_AT @ planar(0.049 * x, 0.039 * y, 0) for x in (-1, 0, 1) for y in (-0.5, 0.5)]

    def tray(filled):
        bench = Bench()
        bench.add(shapes.rectangle(0.17, 0.1, 0.02), TAUGHT_AT)
        for seat in seats:
            bench.carve(part, seat, 0.002, 0.004)
        for seat in seats[:filled]:
            bench.add(part, seat, 0.004)
        return render(bench, sensor, seed=10 * seed + filled)

    recipe = snugfit.teach([tray(6), tray(0)])
    assert sorted(slot.state for slot in snugfit.check(tray(5), recipe).slots) == ["missing"] + 5 * ["seated"]


@pytest.mark.parametrize("own_is_there", [False, True])
def test_a_part_is_not_taken_for_one_that_is_the_same_but_for_a_neck(own_is_there):
    body = shapes.rectangle(0.04, 0.018, 0.011)
    bottle = replace(body, corners=shapely.get_coordinates(body.area | shapely.box(0, -0.004, 0.04, 0.004))[:-1])

    def board(seated=None, loose=()):
        bench = Bench()
        bench.add(shapes.rectangle(0.15, 0.1, 0.015), TAUGHT_AT)
        bench.carve(bottle, TAUGHT_AT, 0.0015, 0.007)
        if seated:
            bench.add(seated, TAUGHT_AT, 0.007)
        for index, part in enumerate(loose):
            bench.add(part, planar(-0.2, 0.1 * index, 1))
        return render(bench, seed=len(loose) + bool(seated))

    plan = snugfit.plan(board(loose=[body, bottle][: 1 + own_is_there]), snugfit.teach([board(bottle), board()]))
    assert [step.pick[1] > 0.05 for step in plan.steps] == [True] * own_is_there


def test_twins_in_a_loose_tray_go_where_they_were_shown():
    part, seats = shapes.ell(0.03), [planar(-0.04, 0.02, 0.3), planar(0.045, -0.02, 2.0)]

    def tray(T, filled, loose=()):
        bench = Bench()
        bench.add(shapes.rectangle(0.2, 0.15, RIM), T, shade=0.5)
        bench.carve(shapes.rectangle(0.17, 0.11), T @ planar(0.006, 0.008, 0), 0.0, 0.004)
        for pose, base in [*((T @ seat, 0.004) for seat in seats[:filled]), *((spot, 0.0) for spot in loose)]:
            bench.add(part, pose, base)
        return render(bench, seed=filled)

    spots = [planar(-0.2, 0.08, 1.0), planar(-0.2, -0.08, -1.0)]
    plan = snugfit.plan(tray(MOVED_TO, 0, spots), snugfit.teach([tray(TAUGHT_AT, filled) for filled in (2, 1, 0)]))
    assert plan.complete
    for step, seat in zip(plan.steps, seats, strict=True):
        spot = min(spots, key=lambda spot: np.linalg.norm(spot[:2, 2] - step.pick[:2]))
        assert step.motion[np.ix_([0, 1, 3], [0, 1, 3])] @ spot == pytest.approx(MOVED_TO @ seat, abs=0.03)
        assert (step.motion @ [*spot[:2, 2], 0, 1])[:2] == pytest.approx((MOVED_TO @ seat)[:2, 2], abs=0.001)


def test_a_tray_that_shows_only_in_intensity_is_found_again():
    part, seat = replace(shapes.rectangle(0.05, 0.03), printed=True), planar(0.02, 0.01, 0.4)

    def sheet(T, lying):
        bench = Bench()
        bench.paint(shapes.rectangle(0.1, 0.08), T @ seat, 0.0, 0.6)
        bench.paint(shapes.polygon(3, 0.012), T @ seat @ planar(0.04, 0.025, 0), 0.0, 0.1)
        if lying is not None:
            bench.add(part, lying)
        return render(bench)

    recipe, spot = snugfit.teach([sheet(TAUGHT_AT, TAUGHT_AT @ seat), sheet(TAUGHT_AT, None)]), planar(-0.2, 0, 2)
    (step,) = snugfit.plan(sheet(MOVED_TO, spot), recipe).steps
    assert step.motion[np.ix_([0, 1, 3], [0, 1, 3])] @ spot == pytest.approx(MOVED_TO @ seat, abs=0.05)
    assert (step.motion @ [*spot[:2, 2], 0, 1])[:2] == pytest.approx((MOVED_TO @ seat)[:2, 2], abs=0.0015)
    assert snugfit.check(sheet(MOVED_TO, MOVED_TO @ seat), recipe).passed


@needs_data
def test_real_frames_teach_the_square():
    def read(name):
        return snugfit.read_frame(
            *(DATA / "sorter" / name / file for file in ("depth.png", "camera.json", "intensity.png"))
        )

    recipe = snugfit.teach([read("three-parts"), read("four-parts-touching")])
    (slot,) = recipe.slots
    area, *centre = area_and_centre(slot.outline)
    assert area / np.square(slot.outline[:, :2] - centre).sum(1).max() == pytest.approx(
        2.2, abs=0.35
    )  # A square's is 2, a disc's 3.1.
    states = [snugfit.check(read(name), recipe).slots[0].state for name in ("two-parts", "four-parts-touching")]
    assert states == ["seated", "missing"]
