import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from snugfit.cli.main import app

PLAN = "plan demo-depth.png --camera demo-camera.json"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert app(["demo", "--out", str(folder)], standalone_mode=False) == 0
    return folder


@pytest.fixture(autouse=True)
def _files(demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_json_picture_and_exit_status(run):
    status, out, _ = run(f"{PLAN} --json --picture p.png")
    plan = json.loads(out)
    assert (status, len(plan["steps"]), len(plan["leftover_parts"]), plan["complete"]) == (0, 5, 1, True)
    assert Image.open("p.png").width == 1200
    assert run(f"{PLAN} --workspace -0.2 -0.3 0 0.3 0.3 0.1")[0] == 1


def camera(**changes):
    path = Path("demo-camera.json")
    return lambda: path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def depth(image):
    return lambda: cv2.imwrite("demo-depth.png", image)


def cut(name):
    return lambda: Path(name).write_bytes(Path(name).read_bytes()[:150])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (Path("demo-depth.png").unlink, "does not exist"),
        (cut("demo-depth.png"), "cut off"),
        (cut("demo-camera.json"), "cut off"),
        (depth(np.ones((768, 1024), np.uint8)), "8-bit"),
        (depth(np.ones((480, 640), np.uint16)), "640x480"),
        (depth(np.zeros((768, 1024), np.uint16)), "no depth"),
        (depth(np.zeros((5100, 5100), np.uint16)), "past the limit"),
        (camera(K=[[0] * 3] * 3), "not calibrated"),
        (camera(T_world_camera=np.diag([1, 1, 2, 1]).tolist()), "not rigid"),
        (camera(T_world_camera=[[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 900], [0, 0, 0, 1]]), "millimetres"),
        (camera(T_world_camera=None, T_tool_camera=np.eye(4).tolist()), "--tool-pose"),
        (camera(depth_scale=None), "--depth-scale"),
        (camera(depth_scale=0.001), "outside 0.1 to 3 m"),
        (camera(depth_scale=0.00001), "outside 0.1 to 3 m"),
    ],
)
def test_bad_input_gets_one_sentence(run, spoil, words):
    spoil()
    status, out, err = run(PLAN)
    assert (status, out, err.count("\n")) == (2, "", 1) and words in err


def test_an_input_is_never_overwritten(run):
    before = Path("demo-depth.png").read_bytes()
    assert run(f"{PLAN} --picture demo-depth.png")[0] == 2
    assert Path("demo-depth.png").read_bytes() == before


def test_several_views_share_one_camera_file(run):
    status, out, _ = run(f"{PLAN} demo-depth.png --json --picture p.png")
    assert (status, len(json.loads(out)["steps"])) == (0, 5)


def test_parts_come_only_from_pick_from(run):
    x, y, z = json.loads(run(f"{PLAN} --json")[1])["steps"][0]["pick"]
    status, out, _ = run(f"{PLAN} --json --pick-from {x - 0.05} {y - 0.05} {z - 0.1} {x + 0.05} {y + 0.05} {z + 0.1}")
    (step,) = json.loads(out)["steps"]
    assert status == 1 and np.allclose(step["pick"], [x, y, z], atol=0.002)
