import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from taught_kits import MOVED_TO, errors, scene

import snugfit
from snugfit.synthetic.render import render

VERSION_1 = Path(__file__).with_name("version1.snug")  # The kit of taught_kits.py, as its first release wrote it.


def rewritten(path, change):
    with np.load(VERSION_1) as stored:
        arrays = dict(stored)
    header = json.loads(str(arrays.pop("header")))
    change(header, arrays)
    with path.open("wb") as stream:
        np.savez(stream, header=json.dumps(header), **arrays)
    return path


def test_a_saved_recipe_plans_exactly_as_before(recipe, tmp_path):
    recipe.save(tmp_path / "kit.snug")
    frame = render(scene((), range(4), MOVED_TO))
    before, after = (snugfit.plan(frame, each).steps for each in (recipe, snugfit.read_recipe(tmp_path / "kit.snug")))
    assert len(after) == 4 and np.allclose([s.motion for s in before], [s.motion for s in after], atol=1e-9)


def test_version_1_still_opens_whole():
    plan = snugfit.plan(render(scene((), range(4), MOVED_TO)), snugfit.read_recipe(VERSION_1))
    assert plan.complete and all(errors(step, index)[0] < 0.001 for index, step in enumerate(plan.steps))


def test_a_newer_version_is_refused_by_name(tmp_path):
    with pytest.raises(snugfit.InputError, match=r"version 2 recipe.*upgrade"):
        snugfit.read_recipe(rewritten(tmp_path / "new.snug", lambda header, _: header.update(version=2)))


def test_a_pickle_inside_is_never_loaded(tmp_path):
    path = rewritten(tmp_path / "bad.snug", lambda _, arrays: arrays.update({"kit.look": np.array([{}], object)}))
    with pytest.raises(snugfit.InputError, match="damaged"):
        snugfit.read_recipe(path)


def test_a_full_disk_leaves_the_old_recipe(recipe, tmp_path, monkeypatch):
    (path := tmp_path / "kit.snug").write_bytes(VERSION_1.read_bytes())

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(snugfit.InputError, match="No space"):
        recipe.save(path)
    assert path.read_bytes() == VERSION_1.read_bytes() and list(tmp_path.iterdir()) == [path]


def test_a_kill_in_mid_write_leaves_the_old_recipe(tmp_path):
    (path := tmp_path / "kit.snug").write_bytes(VERSION_1.read_bytes())
    script = "import os, sys, snugfit; os.fsync = lambda _: os.kill(os.getpid(), 9); "
    script += "snugfit.read_recipe(sys.argv[1]).save(sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == -9
    assert path.read_bytes() == VERSION_1.read_bytes()


@pytest.mark.parametrize("share", [0.001, 0.3, 0.99])
def test_a_cut_off_or_flipped_file_is_refused(tmp_path, share):
    data = VERSION_1.read_bytes()
    at = int(share * len(data))
    middle = zipfile.ZipFile(io.BytesIO(data)).getinfo("kit.heights.npy").header_offset + 200 + at % 5000
    for damaged in (data[:at], data[:middle] + bytes([data[middle] ^ 255]) + data[middle + 1 :]):
        (tmp_path / "kit.snug").write_bytes(damaged)
        with pytest.raises(snugfit.InputError, match="damaged"):
            snugfit.read_recipe(tmp_path / "kit.snug")


@pytest.mark.parametrize("seed", range(40))
def test_odd_contents_are_refused_or_usable(tmp_path, seed, odd=(None, -1, 1e30, "x", [], [1e9, 0], float("nan"), {})):
    rng = np.random.default_rng(seed)

    def change(header, arrays):
        target = [header, header["slots"][1], arrays][seed % 3]
        key = rng.choice(list(target))
        old = np.atleast_1d(arrays.get(key, 0))
        choices = [old[:2], old.T, old * np.nan, old.astype("i4"), old.ravel()] if target is arrays else odd
        target[key] = choices[rng.integers(len(choices))]

    try:
        recipe = snugfit.read_recipe(rewritten(tmp_path / "odd.snug", change))
    except snugfit.InputError as error:
        assert "odd.snug" in str(error)
    else:
        assert len(snugfit.check(render(scene(range(4))), recipe).slots) == 4
