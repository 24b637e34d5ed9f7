import errno
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from robots import SMALL

from snugfit import InputError, read_episode
from snugfit.datasets.episodes_files import find_episodes, write_episode
from snugfit.datasets.episodes_rendered import render_episode
from snugfit.synthetic.world import lay_out, make_kits

VERSION_1 = Path(__file__).parent / "episode-v1"


@pytest.fixture(scope="module")
def episode():
    rng = np.random.default_rng(0)
    return render_episode(lay_out(make_kits("layers", rng, 0.0015), rng), SMALL, rng)


def test_the_upper_layer_comes_out_first(episode):
    heights = [sample.place[2] for sample in episode.samples()]
    assert heights[0] == max(heights) > heights[-1] and len(episode.frames) == len(heights) + 1


def test_round_trip(episode, tmp_path):
    write_episode(episode, tmp_path / "a")
    (folder,) = find_episodes(tmp_path)
    for old, new in zip(episode.samples(), read_episode(folder).samples(), strict=True):
        np.testing.assert_allclose(new.matches, old.matches, atol=1e-6)
        assert np.array_equal(new.done.intensity, old.done.intensity)
    with pytest.raises(InputError, match="never overwritten"):
        write_episode(episode, folder)


def test_version_1_still_reads_and_reverses_time():
    (sample,) = read_episode(VERSION_1).samples()
    np.testing.assert_allclose([sample.place, sample.pick], [[0.1, 0, 0.02], [-0.1, 0, 0.016]], atol=1e-9)
    np.testing.assert_allclose(sample.misses, [[0.2, 0, 0.01]])
    # The part was turned a quarter anticlockwise on its way out, so a point 10 mm along y belongs 10 mm along x.
    np.testing.assert_allclose([*sample.points, *sample.matches], [[-0.1, 0.01, 0.016], [0.11, 0, 0.02]], atol=1e-6)


def test_a_later_version_is_refused(tmp_path):
    index = shutil.copytree(VERSION_1, tmp_path / "a") / "episode.json"
    index.write_text(index.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match="version 2"):
        read_episode(tmp_path / "a")


@pytest.mark.parametrize("writes", [0, 4, 12])
def test_a_full_disk_leaves_nothing_half_written(episode, tmp_path, monkeypatch, writes):
    left = iter(range(writes))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="No space"):
        write_episode(episode, tmp_path / "a")
    assert not any(tmp_path.iterdir())


def test_damage_raises_only_input_errors(tmp_path):
    folder, rng, refused = shutil.copytree(VERSION_1, tmp_path / "a"), random.Random(0), 0
    for _ in range(400):
        file = rng.choice([*sorted(folder.iterdir()), *[folder / "episode.json"] * 6])
        whole = file.read_bytes()
        start, junk = rng.randrange(len(whole)), rng.choice([b"", b"-1", b"9e99", b"null", b"[]", b"\xff", b"true"])
        file.write_bytes(whole[:start] + junk + whole[start + rng.choice([0, 1, 3, 10**6]) :])
        try:
            assert all(len(sample.matches) for sample in read_episode(folder).samples())
        except InputError:
            refused += 1
        file.write_bytes(whole)
    assert refused > 200
