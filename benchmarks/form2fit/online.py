"""Suction pretrained on 50 demonstrations, then learning by trial and error in the simulated cell.

Each episode is a new kit. After every stretch of pulls, the network as it then is takes the same test kits apart.
"""

import argparse
import json
from itertools import count
from pathlib import Path

import numpy as np
from rendered import in_parallel, joined

from snugfit.cell.disassembly import disassemble
from snugfit.cell.trials import Setup
from snugfit.datasets.episodes_rendered import render_episode
from snugfit.form2fit.online import LearningPuller
from snugfit.form2fit.presets import PRESETS
from snugfit.form2fit.pulling import Puller
from snugfit.form2fit.sources import from_episode
from snugfit.form2fit.trainer import train_form2fit

PRESET = PRESETS["small"].changed({"epochs": [25, 1, 1]})
DEMONSTRATIONS, TEST_SEED = 50, 999


def demonstrations(seed):
    episodes = []
    while sum(len(each.examples) for each in episodes) < DEMONSTRATIONS:
        cell = Setup(tuple(args.shown), physics=False).cell(1000 + seed, len(episodes))
        episodes.append(from_episode(render_episode(cell.world, cell.sensor, cell.rng), PRESET))
    return joined(episodes)


def pull_apart(seed, index, puller):
    """For each pull that was tried while a part was left, whether it held."""
    cell = Setup(tuple(args.kinds), physics=False).cell(seed, index, filled=True)
    pulls = disassemble(cell, None, cell.rng, puller).pulls
    return [pull.motion is not None for pull in pulls if pull.frame < len(cell.world.parts)], len(pulls)


def success(folder):
    held = [each for index in range(args.tests) for each in pull_apart(TEST_SEED, index, Puller(folder))[0]]
    return sum(held), len(held)


def curve(seed):
    folder, shown = args.out / f"seed-{seed}", demonstrations(seed)
    train_form2fit(shown, PRESET, folder, only=["suction"], seed=seed, device="cpu")
    points, tried, episodes = [(0, *success(folder))], 0, count()
    puller = LearningPuller(folder, shown.suction, device="cpu")
    for goal in args.pulls:
        while tried < goal:
            tried += pull_apart(2000 + seed, next(episodes), puller)[1]
        puller.close()
        points.append((tried, *success(folder)))
        print(f"seed {seed}: (pulls, held, tried) {points}", flush=True)
    return points


def plot(curves, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 3.3), layout="constrained")
    axes = figure.subplots()
    for seed, (pulls, held, tried) in enumerate(np.array(curves).transpose(0, 2, 1)):
        axes.plot(pulls, 100 * held / tried, "o-", label=f"seed {seed}")
    axes.set(xlabel="pulls of trial and error after pretraining", ylabel="test pulls that held (%)", ylim=(0, 100))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--shown", nargs="+", default=["board"], help="the kinds of kit that are demonstrated")
    parser.add_argument("--kinds", nargs="+", default=["layers", "tray"], help="those that are tried and tested")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--pulls", type=int, nargs="+", default=[100, 250], help="after which to test")
    parser.add_argument("--tests", type=int, default=16, help="kits")
    args = parser.parse_args()
    curves = in_parallel(curve, range(args.seeds))
    (args.out / "online.json").write_text(json.dumps(curves))
    plot(curves, args.out / "online.png")
