import shutil

import numpy as np
import pytest

from snugfit import InputError
from snugfit.cell.disassembly import disassemble
from snugfit.cell.trials import Setup
from snugfit.form2fit import online
from snugfit.form2fit.images import at
from snugfit.form2fit.inference import SHIPPED
from snugfit.form2fit.presets import PRESETS
from snugfit.form2fit.pulling import load_puller
from snugfit.form2fit.trainer import make_job, train_form2fit
from snugfit.training.checkpoints import CHECKPOINT, read_checkpoint
from snugfit.training.loop import Run, train

SMALL = PRESETS["small"]


@pytest.mark.parametrize(("name", "steps", "figure", "goal"), [("place", 40, "dice", 0), ("matching", 150, "hits", 1)])
def test_learns_from_scratch(lessons, tmp_path, name, steps, figure, goal):
    preset = SMALL.changed({"crop": 64, "views": 2, "mosaics": 1, "rate": 0.005})
    first, last = (train(make_job(name, lessons, preset, 0, None)[0], Run(tmp_path / str(n), n)) for n in (1, steps))
    assert abs(last.losses[figure] - goal) < 0.7 * abs(first.losses[figure] - goal)


def test_refuses_what_it_cannot_start_from(lessons, tmp_path):
    for changes, only in (({"descriptor": 8}, ["matching"]), ({"pixel": 0.003}, ["suction"])):
        with pytest.raises(InputError, match="--scratch"):
            train_form2fit(lessons, SMALL.changed(changes), tmp_path, steps=1, only=only, start=SHIPPED)
    with pytest.raises(InputError, match="another folder"):
        train_form2fit(lessons, SMALL, SHIPPED, steps=1, start=SHIPPED)
    with pytest.raises(InputError, match="copy the shipped"):
        load_puller(SHIPPED, online=True)


def test_replay_draws_by_rank():
    replay = online.Replay()
    replay.errors = np.array([1.0, 500, 2])
    odds = np.array([3, 1, 2]) ** -0.7
    assert np.bincount(replay.draw(20_000, np.random.default_rng(0))) / 20_000 == pytest.approx(
        odds / odds.sum(), abs=0.01
    )


def test_the_shipped_suction_network_empties_a_kit():
    cell = Setup(("board",), physics=False).cell(0, 0, filled=True)
    episode = disassemble(cell, None, cell.rng, load_puller(SHIPPED, online=False))
    assert len(episode.samples()) == len(cell.world.parts)


def test_failed_pulls_cool_the_spot_and_a_restart_goes_on(episode, tmp_path):
    folder, frame = shutil.copytree(SHIPPED, tmp_path / "model"), episode.frames[0]
    puller, before = load_puller(folder, online=True), read_checkpoint(SHIPPED / "suction" / CHECKPOINT).step
    point = puller.choose(frame, lambda points: np.ones(len(points), bool))

    def heat(of):
        return at(of.heat(puller.sight), puller.sight.to_pixels(point[None]))[0]

    first = heat(puller)
    for _ in range(online.ROUND):
        puller.learn(frame, point, held=False)
    assert heat(puller) < 0.5 * first and np.isfinite(puller.replay.errors).any()
    restarted = load_puller(folder, online=True)
    assert restarted.steps == before + online.ROUND * online.STEPS_PER_PULL
    restarted.close()
    assert heat(load_puller(folder, online=False)) == pytest.approx(heat(puller), abs=1e-3)
