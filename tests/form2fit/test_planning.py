import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support import DATA, Layout, both_sensors, four_shapes, needs_data

import snugfit
from snugfit.form2fit.images import at
from snugfit.form2fit.inference import Networks, load_networks
from snugfit.form2fit.planner import best_action, nearest
from snugfit.form2fit.proposer import propose
from snugfit.geometry.poses import apply, level_part, planar, yaw
from snugfit.kitting.plan import plan as plan_with
from snugfit.kitting.propose.offers import settle_offer
from snugfit.kitting.settings import Settings
from snugfit.report.network_picture import draw_networks
from snugfit.synthetic import shapes
from snugfit.synthetic.bench import Bench
from snugfit.synthetic.render import render


def test_matrix_products_find_what_brute_force_does():
    rng = np.random.default_rng(0)
    picks, places = (1000 + rng.normal(size=size).astype(np.float32) for size in ((700, 8), (3, 900, 8)))
    distances, _ = nearest(picks, places)
    assert np.allclose(distances, [cdist(picks, turned).min(1) for turned in places], atol=1e-3)


def test_an_action_by_hand():
    # The kit, turned a quarter anticlockwise, looks like the part; so the part turns a quarter clockwise.
    of_places = np.ones((4, 2, 1))
    of_places[1, 1] = 5
    action = best_action(np.array([[0, 0], [10, 0]]), np.array([[3.0], [5]]), np.array([[0, 0], [50, 20]]), of_places)
    assert np.allclose(apply(action.T_seat_part, np.array([[10, 0], [11, 0]])), [[50, 20], [50, 19]])


def test_heatmaps_are_low_on_the_table_and_on_filled_slots(lessons):
    networks, first, last = load_networks(), lessons.examples[0], lessons.examples[-1]
    place, suction = networks.heat("place", first.sight, True), networks.heat("suction", first.sight, False)
    assert at(place, first.removed[0].seat).max() > 0.5 and at(suction, first.removed[0].pixels).max() > 0.5
    assert place[~first.sight.kit].max() < 0.1 and suction[~first.sight.loose].mean() < 0.01
    for part in last.removed[1:]:
        assert at(place, first.sight.to_pixels(last.sight.to_frame(part.seat))).max() < 0.1


@both_sensors
def test_fills_a_board(sensor):
    layout = Layout(four_shapes(), four_shapes(), sensor)
    plan = snugfit.plan(render(layout.bench, sensor), method="form2fit")
    assert layout.seated(plan) == [True] * 4 and plan.complete


def test_unrefined_turns_are_the_papers_and_still_verified():
    layout = Layout(four_shapes(), four_shapes())
    plan = snugfit.plan(render(layout.bench), method="form2fit", refine=False)
    turns = np.array([step.turn_deg for step in plan.steps + plan.withheld])
    assert len(turns) == 4 and np.allclose(turns / 18, np.rint(turns / 18), atol=1e-3)
    assert plan.withheld and all(layout.seated(plan))


def test_no_step_without_a_part_that_fits():
    mirrored = Layout([shapes.ell(0.036)], [shapes.ell(0.036).mirrored()])
    larger = Layout([shapes.tee(0.036)], [shapes.tee(0.042)])
    for bench in (Bench(), Layout([], four_shapes()).bench, mirrored.bench, larger.bench):
        assert snugfit.plan(render(bench), method="form2fit").steps == []


def test_a_full_kit_gives_no_step(episode):
    assert snugfit.plan(episode.frames[0], method="form2fit").steps == []


@needs_data
def test_a_real_bin_gives_no_step():
    folder = DATA / "native" / "no-kit"
    frame = snugfit.read_frame(folder / "input-0.depth.png", folder / "camera-0.intrinsics.txt", depth_scale=0.0001)
    assert snugfit.plan(frame, method="form2fit").steps == []


def test_networks_that_talk_nonsense_fill_less_and_jam_nothing():
    class Random(Networks):
        def describe(self, sight, of_kit, pixels):
            return np.random.default_rng(len(pixels)).normal(size=(20 if of_kit else 1, len(pixels), 4))

    layout, shipped = Layout(four_shapes(), four_shapes()), load_networks()
    plan = plan_with(
        [render(layout.bench)], Settings(), None, partial(propose, Random(shipped.model, shipped.preset), True)
    )
    assert len(plan.steps) < 4 and all(layout.seated(plan)) and not plan.complete


@pytest.mark.parametrize(("shape", "stands"), [(shapes.rectangle(0.06, 0.035), True), (shapes.ell(0.036), False)])
def test_a_proposer_may_choose_a_half_turn_only_where_it_fits(shape, stands):
    frames = [render(Layout([shape], [shape]).bench)]

    def half_turned(part, like):
        own = level_part(like.slot.kit.settle(part, like).T_seat_part, np.zeros(3))
        return settle_offer(part, like, [planar(*like.slot.centre, np.pi + 0.1) @ planar(*-like.slot.centre, 0) @ own])

    (usual,), plan = plan_with(frames, Settings()).steps, plan_with(frames, Settings(), None, lambda *_: half_turned)
    assert (len(plan.steps), len(plan.withheld)) == ((1, 0) if stands else (0, 1))
    if stands:
        assert abs(yaw(plan.steps[0].motion @ np.linalg.inv(usual.motion))) == pytest.approx(np.pi, abs=0.02)


def test_with_a_recipe_the_networks_must_agree(episode, monkeypatch):
    recipe, frame = snugfit.teach(episode.frames), episode.frames[-1]
    assert len(snugfit.plan(frame, recipe, method="form2fit").steps) == 3
    monkeypatch.setattr(Networks, "heat", lambda self, name, sight, of_kit: np.zeros(sight.kit.shape))
    plan = snugfit.plan(frame, recipe, method="form2fit")
    assert not plan.steps and all("did not propose" in step.reason for step in plan.withheld)


def test_plans_without_intensity(episode):
    frame = episode.frames[-1]
    assert len(snugfit.plan(snugfit.Frame(frame.depth, frame.camera), method="form2fit").steps) == 3


def test_draws_the_match_for_a_chosen_pixel(episode):
    last = episode.samples()[-1]
    y, x = np.argwhere(last.mask)[last.mask.sum() // 2]
    chosen, usual = (np.array(draw_networks(last.frame, pixel=pixel)) for pixel in ((x, y), None))
    assert chosen.shape == usual.shape and (chosen != usual).any()
    with pytest.raises(snugfit.InputError, match="loose part"):
        draw_networks(last.frame, pixel=(0, 0))


def test_planning_imports_no_torch():
    script = "import sys, snugfit.form2fit.proposer, snugfit.form2fit.pulling, snugfit.evaluation.placements\n"
    subprocess.run([sys.executable, "-c", script + "assert 'torch' not in sys.modules"], check=True)
