import cv2
import numpy as np
import pytest

from snugfit import InputError
from snugfit.datasets.episodes_rendered import render_episode
from snugfit.datasets.kit_benchmark import read_record
from snugfit.evaluation import placements
from snugfit.evaluation.orb import rigid_by_ransac
from snugfit.form2fit.images import warp
from snugfit.form2fit.inference import load_networks
from snugfit.form2fit.presets import PRESETS
from snugfit.form2fit.sources import from_episode, read_lessons
from snugfit.geometry.poses import apply, lifted, planar
from snugfit.synthetic.render import INDUSTRIAL
from snugfit.synthetic.world import lay_out, make_kits

SMALL = PRESETS["small"]
ELL = np.array([(-12, -12), (14, -12), (14, -3), (-2, -3), (-2, 8), (-12, 8)])


def write_record(folder, angle=np.pi / 2):
    """In the benchmark's layout: an L leaves its pocket at column 350, row 180, for column 100, row 90."""
    folder.mkdir(parents=True)
    poses = {"init": planar(350, 180, 0), "final": planar(100, 90, angle)}
    shape = cv2.fillPoly(np.zeros((64, 64), np.float32), [ELL + 32], 1)
    masks = {name: warp(shape, T @ planar(-32, -32, 0), (464, 360)) > 0.5 for name, T in poses.items()}
    for name, T in poses.items():
        heights = np.full((360, 464), 30, np.uint16)
        heights[140:220, 300:400] = 42
        heights[cv2.dilate(masks["init"].view(np.uint8), np.ones((3, 3))) > 0] = 34
        heights[masks[name]] += 12
        cv2.imwrite(str(folder / f"{name}_depth_height.png"), heights)
        gray = cv2.GaussianBlur(3.0 * heights, (0, 0), 0.8) + np.random.default_rng(0).normal(0, 0.5, heights.shape)
        cv2.imwrite(str(folder / f"{name}_color_height.png"), gray.astype(np.uint8))
        x, y = T[:2, 2]
        np.savetxt(
            folder / f"{name}_pose.txt", lifted(planar(-0.2 + 0.002 * x, 0.38 + 0.002 * y, angle * (name == "final")))
        )
        np.savetxt(folder / f"suction_points_{name}.txt", [[1, 1], apply(T, np.array([-6, -6]))[::-1]])
    np.save(folder / "curr_object_mask.npy", np.argwhere(masks["final"]))
    np.save(folder / "curr_hole_mask.npy", np.argwhere(masks["init"]))
    return folder


def test_reads_the_benchmarks_layout(tmp_path):
    write_record(tmp_path / "train" / "0"), write_record(tmp_path / "test" / "0", 1.0)
    (example,) = read_lessons([tmp_path], SMALL).examples
    (part,) = example.removed
    assert np.allclose(part.pick, [106, 84]) and np.allclose(apply(part.T_seat_part, part.pick), [344, 174])
    assert example.sight.kit[180, 350] and example.sight.loose[84, 106] and not example.sight.kit[:, :232].any()
    (coarse,) = read_lessons([tmp_path], SMALL.changed({"pixel": 0.003})).examples
    assert np.allclose(coarse.sight.motion(coarse.removed[0].T_seat_part), example.sight.motion(part.T_seat_part))
    score = placements.score(
        placements.matching_alone(load_networks()), read_lessons([tmp_path], SMALL, "test").examples
    )
    assert score.medians["add"] < 0.005


def test_a_damaged_record_raises_only_input_error(tmp_path):
    folder, rng, refused = write_record(tmp_path / "0"), np.random.default_rng(0), 0
    for path in sorted(folder.iterdir()):
        good = path.read_bytes()
        for _ in range(8):
            data = bytearray(good[: rng.integers(len(good))] if rng.random() < 0.3 else good)
            for index in rng.integers(min(len(data), 200), size=3) if data else ():
                data[index] = rng.choice(list(b"0e-9 \n\xff"))
            path.write_bytes(data)
            try:
                read_lessons([tmp_path], SMALL)
            except InputError:
                refused += 1
        path.write_bytes(good)
    assert refused > 40
    np.save(folder / "curr_hole_mask.npy", np.array([{}], object))
    with pytest.raises(InputError, match="curr_hole_mask"):
        read_record(folder)


def test_errors_and_areas_by_hand(lessons):
    def six_pixels_off(example):
        part = example.removed[-1]
        return None if example is lessons.examples[0] else (part, planar(6, 0, 0) @ part.T_seat_part)

    score = placements.score(six_pixels_off, lessons.examples)
    assert score.misses == 1 and np.allclose(score.errors[1], [0.012, 0, 0.012, 6], atol=1e-6)
    # 12 mm is within all but the first three of 20 thresholds, for two cases of three.
    assert score.areas["add"] == pytest.approx(2 / 3 * 16.5 / 19)


def test_the_shipped_model_places_parts_that_it_never_saw(lessons):
    networks = load_networks()
    for method in (placements.matching_alone(networks), placements.whole_planner(networks, 100)):
        assert placements.score(method, lessons.examples).medians["add"] < 0.006


def test_an_upper_layer_is_not_due_before_the_lower():
    rng = np.random.default_rng(0)
    world = lay_out(make_kits("layers", rng, INDUSTRIAL.clearance), rng)
    last = from_episode(render_episode(world, INDUSTRIAL, rng, in_order=True), SMALL).examples[-1]
    assert last.due(strict_order=False) == last.removed[-sum(not slot.after for _, slot in world.slots) :]
    assert last.due(strict_order=True) == last.removed[-1:]


def test_ransac_ignores_wrong_matches():
    rng, T = np.random.default_rng(0), planar(30, -4, 2.0)
    source = rng.uniform(0, 50, (40, 2))
    target = np.vstack([apply(T, source[:12]), rng.uniform(-50, 50, (28, 2))])
    assert np.allclose(rigid_by_ransac(source @ [1, 1j], target @ [1, 1j]), T, atol=1e-6)


def test_orb_carries_a_known_motion_over_to_a_turned_part(tmp_path):
    write_record(tmp_path / "train" / "0", 0.0), write_record(tmp_path / "test" / "0", np.pi / 2)
    training, test = (read_lessons([tmp_path], SMALL, split).examples for split in ("train", "test"))
    assert placements.score(placements.orb_baseline(training), test).medians["add"] < 0.003
