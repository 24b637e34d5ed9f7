import json

import numpy as np
import pytest
from pair_sets import write_bop

from snugfit.deeppro import train
from snugfit.deeppro.inference import SHIPPED


@pytest.fixture(autouse=True)
def in_a_folder_with_a_set(tmp_path, monkeypatch):
    write_bop(tmp_path / "set")
    monkeypatch.chdir(tmp_path)


def test_eval_writes_its_files(run, tmp_path):
    status, out, _ = run("eval registration set --out report --worst 2")
    assert status == 0 and "object2" in out
    assert {file.name for file in (tmp_path / "report").iterdir()} == {
        "scores.csv",
        "bop.csv",
        "worst.html",
        "curves.png",
    }
    assert (tmp_path / "report/worst.html").read_text().count("<img") == 2


def test_an_outside_method_is_scored_from_exported_pairs(run):
    assert run("eval registration set --object 2 --export-pairs pairs.npz")[0] == 0
    poses = np.load("pairs.npz")["T_target_source"]
    poses[0, 0, 3] += 0.05
    np.save("poses.npy", poses)
    (found,) = json.loads(run("eval registration set --object 2 --poses poses.npy --json")[1])["runs"]
    assert (found["pairs"], found["right"], found["unsafe"], found["median_ms"]) == (3, 2, 1, None)


def test_several_models_give_a_spread(run, tmp_path):
    for name in "ab":
        (tmp_path / name).symlink_to(SHIPPED)
    result = json.loads(run("eval registration set --model a --model b --no-refine --json")[1])
    assert [entry["method"] for entry in result["runs"]] == ["a", "b"] and result["spread"]["mean_add"] == 0
    assert "standard deviation" in run("eval registration set --model a --model b --most 1")[1]


def test_training_leaves_an_object_out_and_validates_on_it(run, monkeypatch, tmp_path):
    monkeypatch.setattr(train, "export", lambda *_: b"network")
    line = "train deeppro set --split test --leave-out 1 --validate set --out run --epochs 1 --batch 2 --json"
    status, out, _ = run(line)
    assert status == 0 and json.loads(out)["steps"] == 3 and "held_out_mean_deg" in json.loads(out)["validation"]
    assert json.loads((tmp_path / "run/model.json").read_text())["settings"]["pairs"] == 6
    assert run(line)[0] == 2 and run(f"{line} --resume")[0] == 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train deeppro set --out run", "no split 'train'"),
        ("train deeppro set --out run --preset huge", "one of paper, small"),
        ("train deeppro set --out run --steps 1 --epochs 1", "not both"),
        ("train deeppro set --out run --split test --leave-out 1 --leave-out 2", "gives no pairs"),
        ("eval registration set --method magic", "one of auto"),
        ("eval registration set --model nowhere", "does not exist"),
        ("eval registration set --poses a.txt --no-refine", "run no method"),
        ("eval registration set --per-view 0", "per-view"),
    ],
)
def test_bad_input_gets_one_sentence(run, line, words):
    status, out, error = run(line)
    assert (status, out) == (2, "") and words in error.splitlines()[-1]
