import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from snugfit import InputError
from snugfit.training.checkpoints import CHECKPOINT, read_checkpoint
from snugfit.training.export import to_onnx
from snugfit.training.loop import Job, Run, generator, train
from snugfit.training.models import read_model, write_model

FIXTURE = Path(__file__).parent / "version1"


def line_job(dropout=0.2):
    torch.manual_seed(0)

    def batch(step, team):
        x = generator(0, step).normal(size=(16, 2)).astype(np.float32)[team.rank :: team.size]
        return {"x": x, "y": x @ np.float32([[2], [-1]])}

    return Job(
        nn.Sequential(nn.Linear(2, 8, bias=False), nn.BatchNorm1d(8), nn.Dropout(dropout), nn.Linear(8, 1)),
        batch,
        lambda network, batch: {"loss": (network(batch["x"]) - batch["y"]).square().mean()},
        lambda parameters: torch.optim.Adam(parameters, 0.05),
        lambda step, _: 0.98**step,
        lambda network, device: {"error": abs(float(network(torch.ones(1, 2, device=device))) - 1)},
        {"width": 8},
    )


def weights(folder):
    return torch.cat([value.flatten().float() for value in read_checkpoint(folder / CHECKPOINT).weights.values()])


def test_learns_validates_and_logs(tmp_path):
    outcome = train(line_job(), Run(tmp_path, 100, validate_every=40))
    assert outcome.finished and outcome.validation["error"] < 0.2
    logs = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [event.step for event in logs.Scalars("validation/error")] == [40, 80, 100]
    assert logs.Scalars("train/rate")[-1].value == pytest.approx(0.05 * 0.98**99)


def test_resumes_exactly(tmp_path):
    train(line_job(), Run(tmp_path / "whole", 30, device="cpu"))
    train(line_job(), Run(tmp_path / "split", 13, device="cpu"))
    train(line_job(), Run(tmp_path / "split", 30, device="cpu", resume=True, workers=1))
    assert torch.equal(weights(tmp_path / "whole"), weights(tmp_path / "split"))


def test_stops_on_time(tmp_path):
    outcome = train(line_job(), Run(tmp_path, 10**9, minutes=0.002))
    assert not outcome.finished and read_checkpoint(tmp_path / CHECKPOINT).step == outcome.steps


def test_keeps_an_earlier_run(tmp_path):
    train(line_job(), Run(tmp_path, 2))
    before = (tmp_path / CHECKPOINT).read_bytes()
    with pytest.raises(InputError, match="--resume"):
        train(line_job(), Run(tmp_path, 4))
    with pytest.raises(InputError, match="width = 8"):
        train(replace(line_job(), settings={"width": 9}), Run(tmp_path, 4, resume=True))
    with pytest.raises(InputError, match="no longer finite"):
        train(replace(line_job(), schedule=lambda *_: 1e30), Run(tmp_path, 9, resume=True))
    assert (tmp_path / CHECKPOINT).read_bytes() == before


def test_refuses_a_damaged_or_newer_checkpoint(tmp_path):
    good, path = (FIXTURE / CHECKPOINT).read_bytes(), tmp_path / CHECKPOINT
    assert read_checkpoint(FIXTURE / CHECKPOINT).step == 100
    newer = good.replace(b'version\\": 1', b'version\\": 2')
    for data, why in ((good[:-9], "damaged"), (good[:-1] + bytes([good[-1] ^ 1]), "checksum"), (newer, "newer")):
        path.write_bytes(data)
        with pytest.raises(InputError, match=why):
            read_checkpoint(path)


def test_two_processes_train_as_one(tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*launch, "--nproc-per-node=2", __file__, tmp_path / "two"], check=True, capture_output=True)
    train_frozen(tmp_path / "one")
    assert torch.allclose(weights(tmp_path / "one"), weights(tmp_path / "two"), atol=1e-5)


def train_frozen(folder):
    train(line_job(dropout=0), Run(folder, 20, device="cpu", freeze_batch_norm=True))


def test_exported_network_agrees(tmp_path):
    network = train(line_job(), Run(tmp_path, 5, device="cpu")).network
    exported = to_onnx(network, [torch.zeros(2, 2)], [{0: "rows"}])
    assert b"site-packages" not in exported
    write_model(tmp_path, "line", {}, {"line": (FIXTURE / next(FIXTURE.glob("*.onnx"))).read_bytes()})
    read_model(tmp_path, "line")
    write_model(tmp_path, "line", {}, {"line": exported})
    x = torch.randn(7, 2)
    assert np.allclose(read_model(tmp_path, "line").run("line", x.numpy())[0], network(x).detach(), atol=1e-5)
    assert len(list(tmp_path.glob("*.onnx"))) == 1


def test_reads_a_version_1_model_and_refuses_others(tmp_path):
    model = read_model(FIXTURE, "line")
    assert model.run("line", np.float32([[1, 1]]))[0] == pytest.approx(1, abs=0.2)
    with pytest.raises(InputError, match="not a form2fit"):
        read_model(FIXTURE, "form2fit")
    with pytest.raises(InputError, match="does not exist"):
        read_model(tmp_path, "line")
    write_model(tmp_path, "line", {}, model.networks)
    next(tmp_path.glob("*.onnx")).write_bytes(model.networks["line"][:-1])
    with pytest.raises(InputError, match="damaged"):
        read_model(tmp_path, "line")
    manifest = json.loads((FIXTURE / "model.json").read_text())
    for change, why in (
        ({"version": 2}, "newer"),
        ({"networks": {"line": "../a"}}, "damaged"),
        ({"networks": 3}, "damaged"),
    ):
        (tmp_path / "model.json").write_text(json.dumps(manifest | change))
        with pytest.raises(InputError, match=why):
            read_model(tmp_path, "line")


if __name__ == "__main__":
    train_frozen(Path(sys.argv[1]))
