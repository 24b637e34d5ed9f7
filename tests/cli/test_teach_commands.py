import json

import pytest
from PIL import Image
from taught_kits import MOVED_TO, disassembly, scene

from snugfit.sensing.frame import write_frame
from snugfit.synthetic.render import render

TEACH = "teach {} --camera camera.json --intensity ?-gray.png --out kit.snug"
DEPTHS = " ".join(f"{index}-depth.png" for index in range(5))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    frames = dict(enumerate(disassembly()))
    frames |= {"loose": render(scene((), range(4), MOVED_TO)), "short": render(scene(range(3), (), MOVED_TO))}
    for name, frame in frames.items():
        write_frame(frame, folder / f"{name}-depth.png", folder / "camera.json", folder / f"{name}-gray.png")
    return folder


def frame(name):
    return f"{name}-depth.png --camera camera.json --intensity {name}-gray.png --recipe kit.snug"


def test_teach_then_plan_then_check(run, folder, monkeypatch):
    monkeypatch.chdir(folder)
    status, out, _ = run(f"{TEACH.format(DEPTHS)} --picture sheet.png --json")
    assert status == 0 and [slot["under"] for slot in json.loads(out)["slots"]] == [[], [0], [], []]
    assert Image.open("sheet.png").width == 1200
    status, out, _ = run(f"plan {frame('loose')} --json --pose-format ur")
    assert status == 0 and [len(step["tool_poses"]["place"]) for step in json.loads(out)["steps"]] == [6] * 4
    assert run(f"check {frame(0)}")[0] == 0
    status, out, _ = run(f"check {frame('short')} --json --picture check.png")
    assert status == 1 and json.loads(out)["slots"][3]["state"] == "missing"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("teach 0-depth.png 2-depth.png 3-depth.png --camera camera.json --out bad.snug", "in 2-depth.png, 2 things"),
        (TEACH.format("0-depth.png 1-depth.png"), "--intensity names 5"),
        ("teach 0-depth.png 1-depth.png --camera camera.json --out 0-depth.png", "one of the inputs"),
        ("check 0-depth.png --camera camera.json --recipe camera.json", "cannot be read as a recipe"),
    ],
)
def test_bad_input_gets_one_sentence(run, folder, monkeypatch, line, words):
    monkeypatch.chdir(folder)
    status, out, err = run(line)
    assert (status, out) == (2, "") and words in err.splitlines()[-1] and not (folder / "bad.snug").exists()
