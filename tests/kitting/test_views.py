import json
from dataclasses import replace

import numpy as np
import pytest
from jobs import SHARP, Job, blanks, four_pockets
from scipy.spatial.transform import Rotation
from support import DATA, needs_data

import snugfit
from snugfit.geometry.poses import lifted, planar, rigid
from snugfit.kitting.alignment import observe
from snugfit.synthetic.render import CONSUMER, render

NARROW = replace(SHARP, width=500, height=600)


def view(job, T_moved, error=(0, 0, 0), sensor=SHARP, tilt=15):
    """From a camera that is carried by a planar motion, and whose stated pose is off by x, y and a turn."""
    lens = sensor.camera(tilt)
    T = lifted(T_moved) @ lens.T_world_camera
    frame = render(job.bench, sensor, snugfit.Camera(lens.width, lens.height, lens.K, T_world_camera=T))
    stated = snugfit.Camera(lens.width, lens.height, lens.K, T_world_camera=lifted(planar(*error), error[0]) @ T)
    return snugfit.Frame(frame.depth, stated, frame.intensity)


@pytest.fixture(scope="module")
def job():
    job = Job()
    for shape in four_pockets(job):
        job.lay(shape)
    return job


def test_views_with_wrong_poses_are_laid_on_the_first(job):
    frames = [view(job, planar(0, 0, 0)), view(job, planar(0, 0, np.pi), (0.002, -0.0015, 0.004))]
    job.assert_filled(snugfit.plan(frames))


def test_the_kit_and_the_parts_in_different_views(job):
    frames = [view(job, planar(x, 0, 0), sensor=NARROW, tilt=5) for x in (0.14, -0.15)]
    assert not any(snugfit.plan(frame).steps for frame in frames)
    job.assert_filled(snugfit.plan(frames))


def test_a_tray_is_taught_from_two_frames_and_filled_from_two_views():
    (full, _), (job, blank) = blanks(6, 8), blanks(6, 8, T_world_kit=planar(0.15, -0.01, 0.4))
    empty = full.frame()
    full.seat(*range(48))
    recipe = snugfit.teach([full.frame(), empty])
    job.seat(*range(5, 48))
    for _ in range(5):
        job.lay(blank)
    assert len(recipe.slots) == 48 and snugfit.check(full.frame(seed=1), recipe).passed
    job.assert_filled(snugfit.plan([view(job, planar(0, 0, turn), tilt=7) for turn in (0, np.pi)], recipe))


@pytest.mark.parametrize("shift", [0, 3])
def test_intensity_that_is_out_of_register_is_noticed(job, shift):
    frame = job.frame(CONSUMER)
    slipped = snugfit.Frame(frame.depth, frame.camera, np.roll(frame.intensity, shift, axis=1))
    assert observe([slipped], None).views[0].slip == pytest.approx([shift, 0], abs=0.7)


def test_views_need_poses_that_agree(job):
    frame = job.frame()
    lens = frame.camera
    leaning = rigid(Rotation.from_euler("x", 0.2).as_matrix(), 0) @ lens.T_world_camera
    for T, message in ((None, "each camera's pose"), (leaning, "11 degrees apart")):
        with pytest.raises(snugfit.InputError, match=message):
            snugfit.plan([frame, snugfit.Frame(frame.depth, snugfit.Camera(lens.width, lens.height, lens.K, None, T))])
    for wrong in ([], [frame] * 13, [frame, "depth.png"], "depth.png"):
        with pytest.raises(snugfit.InputError):
            snugfit.plan(wrong)


@needs_data
@pytest.mark.parametrize("placed", range(4))
def test_the_ravens_task_from_its_three_cameras(placed):
    folder = DATA / "ravens" / f"{placed}-placed"
    frames = [
        snugfit.read_frame(f / "depth.png", f / "camera.json", f / "intensity.png")
        for f in sorted(folder.glob("view*"))
    ]
    plan, truth = (
        snugfit.plan(frames, workspace=((0.2, -0.55, -0.02), (0.8, 0.55, 0.28))),
        json.loads((folder / "truth.json").read_text()),
    )
    assert plan.complete and len(plan.steps) == len(truth)
    for step in plan.steps:
        part = min(truth, key=lambda part: np.linalg.norm(step.pick[:2] - part["part_xy"]))
        xy, period = (step.motion @ [*part["part_xy"], 0, 1])[:2], part["symmetry_deg"] or 1
        place = min(part["places"], key=lambda place: np.linalg.norm(xy - place["xy"]))
        assert np.linalg.norm(xy - place["xy"]) < 0.005
        assert abs((step.turn_deg - place["turn_deg"] + period / 2) % period - period / 2) < 8
