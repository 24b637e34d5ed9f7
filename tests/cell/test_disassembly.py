import subprocess
import sys
import time

import numpy as np
import pytest
from robots import WORKSPACE, FullKit, OnAWrist, Robot, simulated

import snugfit
from snugfit.cell.demonstration import Demonstrator
from snugfit.cell.disassembly import disassemble
from snugfit.cell.trials import Setup
from snugfit.datasets.episodes_files import find_episodes
from snugfit.geometry.poses import apply, invert, lifted, planar, rigid
from snugfit.synthetic.cup import random_grip


def nearest_part(world, point):
    return min(world.present(), key=lambda entry: np.linalg.norm(entry[2][:3, 3] - point))[0]


@pytest.mark.parametrize(("kind", "sensor"), [("board", "industrial"), ("layers", "consumer"), ("tray", "industrial")])
def test_labels_from_moves_and_frames_match_the_truth(kind, sensor):
    cell = Setup((kind,), (sensor,)).cell(0, 0, filled=True)
    samples = disassemble(Robot(cell), WORKSPACE, cell.rng, execute=True).samples()
    assert len(samples) == len(cell.world.parts)
    for sample in samples:
        part = nearest_part(cell.world, sample.points.mean(0))
        truth = cell.world.T_world_seat(part) @ invert(cell.world.T_world_parts[part])
        assert np.linalg.norm(sample.matches - apply(truth, sample.points), axis=1).max() < 0.0015
        covered = len(sample.points) * (cell.sensor.distance / cell.sensor.focal) ** 2
        assert covered == pytest.approx(cell.world.parts[part].area.area, rel=0.35)


def test_a_part_that_slips_gets_no_label_and_is_not_put_back(tmp_path):
    robot = Robot(simulated(1, filled=True))
    robot.place = lambda above, at: robot.inner.place(above, at @ lifted(planar(0.012, 0, 1.0)))
    result = snugfit.collect(robot, tmp_path, 2, WORKSPACE, execute=True)
    assert (result.stop, result.episodes, result.samples, result.unlabelled) == ("stuck", 1, 0, 1)


def test_a_real_cell_is_refilled_between_episodes(tmp_path):
    robot = OnAWrist(simulated(filled=True))
    result = snugfit.collect(robot, tmp_path, 2, robot.fence, execute=True, sink=0.002)
    assert (result.stop, result.episodes, result.samples, result.holding) == ("finished", 2, 4, "no")
    assert robot.inner.world.seats() == [0, 1]
    again = snugfit.collect(robot := FullKit(), tmp_path, 2, WORKSPACE, execute=True)
    assert (again.kept, again.episodes, robot.calls) == (2, 0, [])


def test_a_refill_that_jams_stops_collection(tmp_path):
    robot = Robot(simulated(1, filled=True))

    def place(above, at):
        robot.inner.place(above, rigid(np.eye(3), [0.005 * robot.inner.placed, 0, 0]) @ at)

    robot.place = place
    result = snugfit.collect(robot, tmp_path, 2, WORKSPACE, execute=True)
    assert (result.stop, result.episodes) == ("jammed", 1)


@pytest.mark.parametrize(("workspace", "execute"), [(None, True), (WORKSPACE, False)])
def test_a_dry_run_moves_and_writes_nothing(tmp_path, workspace, execute):
    result = snugfit.collect(robot := FullKit(), tmp_path / "new", 1, workspace, execute)
    assert (result.stop, len(result.moves), robot.calls) == ("dry run", 1, ["capture"])
    assert not (tmp_path / "new").exists()


def test_a_fault_says_that_a_part_is_held(tmp_path):
    result = snugfit.collect(Robot(simulated(filled=True), place=OSError("lost")), tmp_path, 1, WORKSPACE, True)
    assert (result.stop, result.holding, result.episodes) == ("fault", "yes", 0)


def test_a_puller_learns_from_each_pull_and_is_kept_in_the_workspace(tmp_path):
    cell = simulated(1, filled=True)
    on_part = (cell.world.T_world_parts[0] @ random_grip(cell.world.parts[0], cell.rng))[:3, 3]
    in_air = on_part + np.array([0, 0, 0.02])

    class Scripted:
        def __init__(self, *points):
            self.points, self.results = list(points), []

        def choose(self, frame, allowed):
            assert not allowed(np.array([[0.34, 0.22, 0.01]]))[0]
            return self.points.pop(0)

        def learn(self, frame, point, held):
            self.results.append(held)

    (sample,) = disassemble(cell, None, cell.rng, puller := Scripted(in_air, on_part, None)).samples()
    assert puller.results == [False, True]
    np.testing.assert_allclose([*sample.misses, sample.place], [in_air, on_part])
    result = snugfit.collect(robot := FullKit(), tmp_path, 1, WORKSPACE, True, puller=Scripted([0.5, 0, 0.01]))
    assert (result.stop, robot.calls) == ("refused", ["capture"])


def test_a_person_names_the_pixel_and_is_asked_again_after_a_bad_one():
    cell = simulated(1, filled=True)
    spot = (cell.world.T_world_parts[0] @ random_grip(cell.world.parts[0], cell.rng))[:3, 3]
    col, row = cell.camera.project(apply(invert(cell.camera.T_world_camera), spot[None]))[0].round().astype(int)
    answers, shown = iter(["here", "-1 5", "3 3", f"{col}, {row}", ""]), []
    episode = disassemble(cell, None, cell.rng, Demonstrator(shown.append, lambda _: next(answers)))
    assert len(episode.pulls) == 1 and shown == episode.frames
    assert np.linalg.norm(episode.samples()[0].place - spot) < 0.001


def test_collection_resumes_after_a_kill_and_loses_no_finished_episode(tmp_path):
    line = [sys.executable, "-m", "snugfit", "collect", "--sim", "--kind", "blister", "--out", tmp_path, "--episodes"]
    with subprocess.Popen([*line, "500", "--workers", "2"], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (find_episodes(tmp_path) and any(tmp_path.glob(".*/*"))):
            time.sleep(0.002)
        process.kill()
    time.sleep(0.5)
    finished = {folder: (folder / "episode.json").stat().st_mtime_ns for folder in find_episodes(tmp_path)}
    wanted = max(int(folder.name[-6:]) for folder in finished) + 3
    subprocess.run([*line, str(wanted), "--workers", "1"], check=True, capture_output=True)
    assert sorted(tmp_path.iterdir()) == find_episodes(tmp_path) and len(find_episodes(tmp_path)) == wanted
    assert all((folder / "episode.json").stat().st_mtime_ns == then for folder, then in finished.items())
    assert all(snugfit.read_episode(folder).frames for folder in find_episodes(tmp_path))
