"""Train the `paper` preset on the few samples of one episode, and print its losses before and after."""

import argparse
from dataclasses import replace
from pathlib import Path

from rendered import fixed_episode

from snugfit.form2fit.presets import NETWORKS, PRESETS, parse_settings
from snugfit.form2fit.trainer import make_job, save_model
from snugfit.training.loop import Run, train


def overfit(name, steps):
    job = make_job(name, lessons, preset, 0, None)[0]
    if name != "place" and args.batches:  # The place network must find its pocket at any turn, for speed.py.
        job = replace(job, batch=lambda step, team, fresh=job.batch: fresh(step % args.batches, team))
    for until in (1, steps):
        outcome = train(job, Run(args.out / name, until, resume=True, workers=args.workers))
        print(name, "at step", until, {key: round(value, 3) for key, value in outcome.losses.items()}, flush=True)
    return outcome.network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, nargs=3, default=[100, 400, 300], help=", ".join(NETWORKS))
    parser.add_argument("--batches", type=int, default=3, help="repeat only so many augmented batches; 0 never repeats")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], help="change a setting, as in views=2")
    args = parser.parse_args()
    preset = PRESETS["paper"].changed(parse_settings(args.set))
    (lessons,) = fixed_episode(0, "board", [preset], 0)
    save_model(args.out, preset, {name: overfit(name, steps) for name, steps in zip(NETWORKS, args.steps, strict=True)})
