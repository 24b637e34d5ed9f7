"""Train the model that ships in the package, on rendered episodes of generated kits.

It keeps about 2 MB in memory for each episode. Copy the folder that it writes, less its logs, to form2fit/shipped.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

from rendered import varied_lessons

from snugfit.form2fit.presets import NETWORKS, PRESETS, parse_settings
from snugfit.form2fit.trainer import adam, make_job, save_model
from snugfit.training.checkpoints import CHECKPOINT, write_checkpoint
from snugfit.training.loop import Run, train

SMALL = PRESETS["small"]
SETTINGS = {"variety": 1.0, "decoys": False, "kit_against_itself": False}


def trained(name, steps):
    """Its checkpoint is kept for fine-tuning, which needs neither the optimiser's state nor these settings."""
    outcome = train(make_job(name, lessons, preset, 0, None)[0], Run(args.out / name, steps, workers=args.workers))
    network, settings = outcome.network, asdict(SMALL) | {"seed": 0}
    path = args.out / name / CHECKPOINT
    write_checkpoint(path, outcome.steps, outcome.seconds, settings, network, adam(network.parameters(), SMALL))
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--episodes", type=int, default=450)
    parser.add_argument("--steps", type=int, nargs=3, default=[600, 600, 6000], help=", ".join(NETWORKS))
    parser.add_argument("--workers", type=int, default=0, help="processes that make batches ahead")
    parser.add_argument("--set", action="append", default=[], help="change a training setting, as in batch=32")
    args = parser.parse_args()
    preset = SMALL.changed(SETTINGS | parse_settings(args.set))
    lessons = varied_lessons(args.episodes, preset)
    print(f"{len(set(lessons.examples))} removals", flush=True)
    save_model(args.out, SMALL, {name: trained(name, steps) for name, steps in zip(NETWORKS, args.steps, strict=True)})
