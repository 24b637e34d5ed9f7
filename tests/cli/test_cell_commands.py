import json
import sys

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

import snugfit
from snugfit.datasets.episodes_files import find_episodes
from snugfit.sensing.calibration_board import Board
from snugfit.synthetic.hand_eye import board_image, error_at_table, exact_session
from snugfit.synthetic.render import INDUSTRIAL

FENCE = "--workspace -0.35 -0.23 0 0.35 0.23 0.3"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def test_simulated_runs_report_the_same_on_any_number_of_cores(run):
    status, out, _ = run("run --sim --episodes 2 --seed 1 --json --workers 1")
    result = json.loads(out)
    assert status == 0 and result["seated"] == result["parts"] > 3 and list(result["kinds"]) == ["blister", "board"]
    assert run("run --sim --episodes 2 --seed 1 --json --workers 2")[1] == out


def test_a_run_that_falls_short_exits_with_1_and_says_why(run):
    status, out, _ = run("run --sim --fail-rate 1 --retries 0")
    assert status == 1 and "0/1" in out and "gave up" in out


def test_a_dry_run_prints_the_poses_and_leaves_a_log_that_replays(run, here):
    status, out, err = run("run --cell robots:Chatty --execute --pose-format ur --json")
    result = json.loads(out)
    assert (status, result["stop"], len(result["moves"][1]["above_place"])) == (1, "dry run", 6)
    assert "camera connected" in err
    (log,) = (here / "runs").iterdir()
    assert run(f"run --replay {log}")[0] == 0
    assert run(f"plan {log}/00-depth.png --camera {log}/00-camera.json")[0] == 0


def test_a_cell_in_the_current_folder_is_driven(run, here):
    (here / "shop_cell.py").write_text("from robots import Robot as Arm\n")
    status, out, _ = run(f"run --cell shop_cell:Arm --execute {FENCE}")
    assert (status, out) == (0, "Filled: the kit is full. Parts placed: 2. No part is held.\n")


@pytest.mark.parametrize(("name", "words"), [("Tripping", "protective stop"), ("Terminated", "Interrupted")])
def test_a_fault_or_a_signal_says_that_a_part_is_held(run, name, words):
    status, out, _ = run(f"run --cell robots:{name} --execute {FENCE}")
    assert status == 1 and words in out and out.endswith("A part is held.\n")


def test_the_plain_demo_needs_no_mujoco_and_the_simulator_names_its_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    assert run("demo")[0] == 0
    for line in ("demo --sim", "run --sim", "collect --sim"):
        status, _, err = run(line)
        assert status == 2 and "snugfit[sim]" in err


def test_trays_are_moulded_round_the_users_meshes(run, here):
    trimesh.creation.box([0.06, 0.03, 0.02]).export(here / "box.stl")
    trimesh.creation.cone(0.002, 0.08).export(here / "needle.stl")
    status, out, _ = run("run --sim --meshes box.stl --json")
    assert status == 0 and json.loads(out)["kinds"]["tray"]["seated"] == 1
    assert run("run --sim --meshes needle.stl")[0] == 2


def test_collected_episodes_teach_a_recipe(run, here):
    status, out, _ = run(f"collect --cell robots:FullKit --execute {FENCE} --episodes 1 --json")
    assert (status, json.loads(out)["samples"]) == (0, 2)
    (folder,) = find_episodes(here / "episodes")
    assert len(snugfit.teach(snugfit.read_episode(folder).frames).slots) == 2


def test_a_demonstration_ends_with_its_input(run, here, monkeypatch):
    def no_more(_):
        raise EOFError

    monkeypatch.setattr("builtins.input", no_more)
    status, out, _ = run("collect --sim --demonstrate")
    assert status == 1 and out.startswith("Interrupted") and Image.open(here / "episodes/look.png").size == (1024, 768)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run", "give one of"),
        ("run --sim --cell robots:Robot", "give one of"),
        ("run --cell robots", "module:Class"),
        ("run --cell robots:Nothing", "could not be started"),
        ("run --cell pathlib:Path", "needs the methods"),
        ("run --cell robots:Robot --nudge", "is for --sim"),
        ("run --cell robots:Robot --workspace 0 0 0 1 1 0", "low below its high"),
        ("run --cell robots:Robot --method magic", "must be one of"),
        ("run --sim --kind crate", "must be one of"),
        ("run --sim --fail-rate 10", "between 0 and 1"),
        ("run --replay nowhere", "does not exist"),
        ("collect --sim --online", "--suction-model"),
        ("collect --cell robots:FullKit --sink 4", "in metres"),
        ("collect --cell robots:FullKit --cup-diameter 8", "in metres"),
        ("calibrate", "give a file of tool poses"),
        ("calibrate --board big", "such as 7x5"),
        ("calibrate --square 30", "in metres"),
    ],
)
def test_bad_input_gets_one_sentence_and_leaves_nothing(run, here, line, words):
    status, out, err = run(line)
    assert (status, out) == (2, "") and words in err.splitlines()[-1]
    assert not any(path.is_file() for path in here.rglob("*"))


@pytest.mark.parametrize(("mount", "key"), [("fixed", "T_world_camera"), ("wrist", "T_tool_camera")])
def test_calibrates_from_images_and_writes_the_camera(run, here, mount, key):
    session, camera = exact_session(np.random.default_rng(0), mount, 12), INDUSTRIAL.camera()
    (here / "lens.json").write_text(json.dumps({"K": camera.K.tolist(), "depth_scale": 0.001}))
    np.savetxt("poses.txt", [snugfit.to_ur(T) for T in session.T_base_tool])
    (here / "images").mkdir()
    for number, T in enumerate([*session.T_camera_target[:10], session.T_camera_target[0]], 1):
        cv2.imwrite(f"images/{number}.png", board_image(Board(), camera, T))
    cv2.imwrite("images/12.png", np.zeros((768, 1024), np.uint8))
    status, out, err = run(f"calibrate poses.txt --pose-format ur --images images --camera lens.json --mount {mount}")
    assert status == 0 and "left out: 11.png" in out and "not found in: 12.png" in err
    assert error_at_table(session, getattr(snugfit.read_camera("camera.json"), key)) < 0.001
    assert json.loads((here / "camera.json").read_text())["depth_scale"] == 0.001


def test_a_failed_calibration_writes_nothing(run, here):
    session = exact_session(np.random.default_rng(0), "wrist")
    (here / "lens.json").write_text(json.dumps({"K": INDUSTRIAL.camera().K.tolist(), "width": 1024, "height": 768}))
    np.savetxt("poses.txt", np.vstack(session.T_base_tool))
    np.savetxt("targets.txt", np.vstack(session.T_camera_target))
    status, out, _ = run("calibrate poses.txt --targets targets.txt --camera lens.json --json")
    assert status == 1 and "fit a wrist camera" in json.loads(out)["reason"] and not (here / "camera.json").exists()


def test_draws_the_board_at_300_dpi(run):
    assert run("calibrate --draw-board board.png --square 0.0254")[0] == 0
    assert Image.open("board.png").size == (2400, 1800)


def test_the_simulated_demo_fills_its_kit_and_moves(run):
    status, out, _ = run("demo --sim --json")
    assert status == 0 and json.loads(out)["seated"] == 5 and Image.open("demo/demo.gif").n_frames > 100
