import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from pair_sets import write_meshes

import snugfit
from snugfit import InputError
from snugfit.datasets.pair_sets import read_cases
from snugfit.datasets.pairs import Selection
from snugfit.deeppro import train
from snugfit.deeppro.bank import Bank
from snugfit.deeppro.network import DeepPRO
from snugfit.deeppro.presets import PRESETS
from snugfit.deeppro.train import Course, load_bank, train_deeppro
from snugfit.evaluation.metrics import rotation_error
from snugfit.training import loop
from snugfit.training.checkpoints import CHECKPOINT, read_checkpoint
from snugfit.training.loop import Run
from snugfit.training.models import read_model

COPIES = Selection(protocol="modelnet")


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    return write_meshes(tmp_path_factory.mktemp("meshes"))


@pytest.fixture(scope="module")
def bank(meshes):
    return load_bank([meshes], COPIES, Course())


@pytest.fixture
def unexported(monkeypatch):
    """Exporting takes seconds, and one test covers it."""
    monkeypatch.setattr(train, "export", lambda *_: b"")


def weights(folder):
    return torch.cat([value.flatten() for _, value in sorted(read_checkpoint(folder / CHECKPOINT).weights.items())])


def test_workers_build_the_same_bank(meshes, bank):
    shared = load_bank([meshes], COPIES, Course(), workers=2)
    assert np.array_equal(shared.views, bank.views) and shared.fingerprint() == bank.fingerprint()


def test_augmented_pairs_keep_a_true_rigid_motion(bank):
    source, T = bank.views[0], bank.truths[0].copy()
    T[:3, 3] = 0.1, -0.2, 0.3
    exact = Bank(np.array([source, source @ T[:3, :3].T + T[:3, 3]], np.float32), np.array([[0, 1]]), T[None])
    batch = exact.batch(np.zeros(50, int), np.random.default_rng(0))
    for (start, end), motions in zip(
        [("source", "target"), ("target", "source")], batch["motions"].swapaxes(0, 1), strict=True
    ):
        turns = motions[:, :3, :3]
        assert np.allclose(batch[start] @ turns.mT + motions[:, None, :3, 3], batch[end], atol=1e-5)
        assert np.allclose(turns @ turns.mT, np.eye(3), atol=1e-5) and np.allclose(np.linalg.det(turns), 1, atol=1e-5)
        assert turns.std(0).max() > 0.1


def test_a_trained_model_learns_its_pairs_and_registers_them(meshes, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "small", replace(PRESETS["small"], points=48, features=64, joint=(64,)))
    bank = load_bank([meshes], COPIES, Course())
    few = replace(bank, pairs=bank.pairs[:4], truths=bank.truths[:4])
    outcome = train_deeppro(few, Course(batch=24, augment=False, rate=0.003), Run(tmp_path, 100, device="cpu"))
    assert outcome.validation["training_mean_deg"] < 4
    case = next(read_cases(meshes, COPIES))
    found = snugfit.register(case.source, case.target, model=tmp_path, refine=False).T_target_source
    assert rotation_error(found, case.truth) < 0.4 * rotation_error(np.eye(4), case.truth)
    clouds = [few.batch(np.arange(1))[side] for side in ("source", "target")]
    exported, own = read_model(tmp_path, "deeppro").run("deeppro", *clouds), outcome.network(*map(torch.tensor, clouds))
    assert all(np.allclose(a, b.detach(), atol=2e-3) for a, b in zip(exported, own, strict=True))


@pytest.mark.parametrize("recipe", ["linemod", "large", "brief"])
def test_a_resumed_run_ends_where_an_unbroken_one_does(bank, tmp_path, recipe, unexported):
    course, batches = Course(recipe=recipe, batch=2, rate=0.001), loop._batches
    train_deeppro(bank, course, Run(tmp_path / "whole", 3, device="cpu"))
    with mock.patch.object(loop, "_batches", lambda *given: islice(batches(*given), 2)):
        train_deeppro(bank, course, Run(tmp_path / "halves", 3, device="cpu"))
    train_deeppro(bank, course, Run(tmp_path / "halves", 3, device="cpu", resume=True))
    assert torch.equal(weights(tmp_path / "whole"), weights(tmp_path / "halves"))
    with pytest.raises(InputError, match="cannot resume"):
        train_deeppro(replace(bank, truths=bank.truths[::-1]), course, Run(tmp_path / "halves", 4, resume=True))


def test_fine_tuning_starts_from_the_earlier_weights(bank, tmp_path, unexported):
    train_deeppro(bank, Course(batch=2), Run(tmp_path / "first", 1, device="cpu"))
    train_deeppro(bank, Course(start_from=tmp_path / "first"), Run(tmp_path / "second", 0, seed=1, device="cpu"))
    assert torch.equal(weights(tmp_path / "first"), weights(tmp_path / "second"))
    with pytest.raises(InputError, match="paper preset"):
        train_deeppro(bank, Course("paper", start_from=tmp_path / "first"), Run(tmp_path / "third", 0))


def train_large(folder, processes):
    """Both runs follow the schedule of two processes, so that only the sharing of work differs."""
    views = np.random.default_rng(0).normal(size=(9, 64, 3)).astype(np.float32)
    bank = Bank(views, np.column_stack([np.arange(8), np.arange(8) + 1]), np.tile(np.eye(4), (8, 1, 1)))
    course = Course(recipe="large", batch=4 // processes, rate=0.01, augment=False)
    train_deeppro(bank, course, Run(folder, 3, device="cpu", freeze_batch_norm=True), processes=2)


def test_two_processes_train_as_one_does_with_their_whole_batch(tmp_path, unexported, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=":")
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*launch, "--nproc-per-node=2", __file__, tmp_path / "two"], check=True, capture_output=True)
    train_large(tmp_path / "one", 1)
    torch.manual_seed(0)
    start = torch.cat([value.flatten() for _, value in sorted(DeepPRO(PRESETS["small"]).state_dict().items())])
    one, two = weights(tmp_path / "one"), weights(tmp_path / "two")
    assert (one - two).norm() < 0.01 * (one - start).norm()


if __name__ == "__main__":
    train.export = lambda *_: b""
    train_large(Path(sys.argv[1]), 2)
