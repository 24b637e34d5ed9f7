import gc
import weakref
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import shapely
from jobs import Job, lattice
from scipy.spatial.transform import Rotation
from shapely import affinity
from support import both_sensors
from taught_kits import MOVED_TO, SLOTS, SPOTS, errors, scene, taught

import snugfit
from snugfit.geometry.poses import apply, invert, lifted, planar, rigid, rotation_angle
from snugfit.synthetic import shapes
from snugfit.synthetic.bench import Bench
from snugfit.synthetic.blocks import Block, moved
from snugfit.synthetic.mesh import join
from snugfit.synthetic.render import render
from snugfit.synthetic.solids import flat_solid


def states(bench, recipe):
    return [slot.state for slot in snugfit.check(render(bench), recipe).slots]


@both_sensors
def test_fills_the_kit_at_a_new_pose_in_order_with_prints_the_taught_way(sensor):
    plan = snugfit.plan(render(scene((), range(4), MOVED_TO, sensor), sensor), taught(sensor))
    assert plan.complete and len(plan.steps) == 4
    for index, step in enumerate(plan.steps):
        shift, turn, height = errors(step, index)
        assert shift < 0.6 * sensor.clearance and height < 0.003
        assert turn < 0.12 or (index == 1 and turn > np.pi - 0.05)  # The lid is plain.


def test_skips_filled_slots_and_never_covers_an_empty_one(recipe):
    plan = snugfit.plan(render(scene([2], [1, 3], MOVED_TO)), recipe)
    assert len(plan.steps) == 1 and errors(plan.steps[0], 3)[0] < 0.001 and not plan.complete
    assert "must wait" in plan.withheld[0].reason


def test_a_full_kit_is_complete_and_another_kit_is_not_taken_for_it(recipe):
    assert snugfit.plan(render(scene(range(4), (), MOVED_TO)), recipe).complete
    other = Bench()
    other.add(shapes.rectangle(0.15, 0.2, 0.012), MOVED_TO)
    plan = snugfit.plan(render(other), recipe)
    assert not plan.complete and "not in view" in plan.reason


@pytest.mark.parametrize("degrees", [10, 23])
def test_a_tilted_part_is_set_down_level(recipe, degrees):
    shape, seat, floor = SLOTS[3]
    mesh = flat_solid(shape.area, shape.height).mesh.shaded(0.75)
    T = lifted(SPOTS[3]) @ rigid(Rotation.from_rotvec([0.6, 0.8, 0] * np.array(np.radians(degrees))).as_matrix(), 0)
    T[2, 3] -= mesh.placed(T).vertices[:, 2].min()
    (step,) = snugfit.plan(render(join([scene([0, 1, 2], (), MOVED_TO).mesh(), mesh.placed(T)])), recipe).steps
    off = invert(lifted(MOVED_TO @ seat, floor + 0.002)) @ step.motion @ T
    assert rotation_angle(off) < 0.03 and np.abs(apply(off, mesh.vertices) - mesh.vertices).max() < 0.0015
    assert step.approach @ T[:3, 2] < -0.995


@pytest.mark.parametrize(
    ("index", "stranger", "reason"),
    [
        (3, SLOTS[3][0].mirrored(), "upside down"),
        (2, replace(SLOTS[2][0], printed=False), "upside down"),
        (2, replace(SLOTS[2][0], height=0.02), "thicker"),
        (3, SLOTS[3][0].scaled(1.12), ""),
    ],
)
def test_a_look_alike_is_left_with_the_reason(recipe, index, stranger, reason):
    bench = scene(set(range(4)) - {index}, (), MOVED_TO)
    bench.add(stranger, SPOTS[index])
    plan = snugfit.plan(render(bench), recipe)
    assert plan.steps == [] and reason in (plan.leftover_parts + plan.withheld)[0].reason


def test_a_nearly_round_part_is_turned_to_fit():
    job, nut = Job((0.16, 0.1)), shapes.polygon(6, 0.024, 0.014)
    for T in lattice(2, 1, 0.07):
        job.pocket(nut, T, clearance=0.001)
    empty, full = job.frame(), deepcopy(job)
    full.seat(0, 1)
    for y, turn in (-0.05, 0.55), (0.05, -0.3):
        job.lay(nut, planar(-0.15, y, turn))
    job.assert_filled(job.plan(recipe=snugfit.teach([full.frame(), empty])))


def test_with_no_intensity_a_printed_part_is_withheld(recipe):
    frame = render(scene([0, 1], [2, 3], MOVED_TO))
    plan = snugfit.plan(snugfit.Frame(frame.depth, frame.camera), recipe)
    assert len(plan.steps) == 1 and "intensity" in plan.withheld[0].reason


def test_touching_parts_are_told_apart(recipe):
    bench = scene([2, 3], (), MOVED_TO)
    bench.add(SLOTS[1][0], planar(-0.2, 0, 0))
    bench.add(SLOTS[0][0], planar(-0.17, 0.0426, 0))
    assert snugfit.plan(render(bench), recipe).complete


def test_a_finished_kit_passes_with_the_part_under_the_lid_hidden(recipe):
    inspection = snugfit.check(render(scene(range(4), (), MOVED_TO)), recipe)
    assert inspection.passed and [slot.state for slot in inspection.slots] == ["hidden", "seated", "seated", "seated"]
    assert states(scene([0, 2], (), MOVED_TO), recipe) == ["seated", "missing", "seated", "missing"]
    assert not snugfit.check(render(Bench()), recipe).passed


@both_sensors
@pytest.mark.parametrize("fault", ["none", "nut on a part", "nut on the kit", "hole", "corner", "smaller"])
def test_small_faults_fail_a_kit(sensor, fault):
    bench, (lid, seat, floor) = scene([0, 2, 3], (), MOVED_TO, sensor), SLOTS[1]
    cuts = {
        "hole": shapely.Point(0.028, 0).buffer(0.004),
        "corner": shapely.Polygon([(0.025, 0.0275), (0.035, 0.0175), (0.04, 0.04)]),
    }
    cuts["smaller"] = lid.area - affinity.scale(lid.area, 0.85, 0.85)
    bench.blocks.append(
        Block(moved(lid.area - cuts.get(fault, shapely.Polygon()), MOVED_TO @ seat), floor, floor + lid.height, 0.75)
    )
    if fault.startswith("nut"):
        bench.add(
            shapes.polygon(6, 0.0075, 0.0065), MOVED_TO @ (seat if "part" in fault else planar(-0.05, -0.05, 0)), 0.02
        )
    look = snugfit.check(render(bench, sensor), taught(sensor))
    assert look.passed == (fault == "none") and len(look.foreign) == (fault == "nut on the kit")


def test_a_slot_that_shows_empty_beside_its_cover_is_missing():
    long, across = shapes.rectangle(0.08, 0.025, 0.008), shapes.rectangle(0.025, 0.07, 0.008)

    def frame(lower, upper):
        bench = Bench()
        bench.add(shapes.rectangle(0.15, 0.12, 0.02), MOVED_TO)
        bench.carve(long, MOVED_TO, 0.0015, 0.012)
        for shape, base in [(long, 0.012)] * lower + [(across, 0.02)] * upper:
            bench.add(shape, MOVED_TO, base)
        return render(bench, seed=2 * lower + upper)

    recipe = snugfit.teach([frame(1, 1), frame(1, 0), frame(0, 0)])
    assert snugfit.check(frame(1, 1), recipe).passed
    assert [slot.state for slot in snugfit.check(frame(0, 1), recipe).slots] == ["missing", "seated"]


def test_prints_are_not_checked_without_intensity(recipe):
    frame = render(scene(range(4), (), MOVED_TO))
    with pytest.raises(snugfit.InputError, match="intensity"):
        snugfit.check(snugfit.Frame(frame.depth, frame.camera), recipe)


@pytest.mark.parametrize(
    ("shape", "turn", "rise", "state"),
    [
        (SLOTS[2][0], 0, 0.003, "raised"),
        (SLOTS[2][0], 1.5, 0, "turned"),
        (shapes.polygon(4, 0.024, 0.014), 0, 0, "wrong part"),
        (shapes.polygon(6, 0.006, 0.005), 0, 0, "wrong part"),
        (shapes.rectangle(0.07, 0.06, 0.01), 0, 0.07, "hidden"),
    ],
)
def test_each_fault_is_named_and_blocks_the_slot(recipe, shape, turn, rise, state):
    bench, (_, seat, floor) = scene([0, 1, 3], [2], MOVED_TO), SLOTS[2]
    bench.add(shape, MOVED_TO @ seat @ planar(0, 0, turn), base=floor + rise)
    frame = render(bench)
    inspection, plan = snugfit.check(frame, recipe), snugfit.plan(frame, recipe)
    assert inspection.slots[2].state == state and not inspection.passed
    assert plan.steps == [] and not plan.complete


def test_plans_keep_no_frame_alive(recipe):
    frame = render(scene((), range(4), MOVED_TO))
    assert snugfit.plan(frame, recipe).complete
    held = weakref.ref(frame)
    del frame
    gc.collect()
    assert held() is None
