"""Train the model that ships in the package, on rendered episodes of generated kits.

The three networks train side by side, so give it a machine with many cores. It keeps about 2 MB for each episode.
"""

import argparse
import json
import time
from dataclasses import asdict
from pathlib import Path

from rendered import in_parallel, varied_lessons

from snugfit.form2fit.network import make_network
from snugfit.form2fit.presets import NETWORKS, PRESETS, parse_settings
from snugfit.form2fit.trainer import adam, make_job, save_model
from snugfit.training.checkpoints import CHECKPOINT, read_checkpoint, write_checkpoint
from snugfit.training.loop import Run, train

SETTINGS = {"variety": 1.0, "batch": 32, "matching_batch": 32}
HEATMAP_SHARE = 0.25  # Of the time, for which the suction and place networks train.


def train_one(name):
    share, workers = (1, args.workers) if name == "matching" else (HEATMAP_SHARE, args.workers // 6)
    job = make_job(name, lessons, preset, 0, args.start_from)[0]
    outcome = train(job, Run(args.out / name, minutes=share * args.minutes, workers=workers, validate_every=2000))
    return {"steps": outcome.steps, "seconds": round(outcome.seconds), **outcome.validation}


def for_shipping(name):
    """The trained network. Its checkpoint is kept for fine-tuning, without the optimiser's state."""
    path, network = args.out / name / CHECKPOINT, make_network(name, preset)
    checkpoint = read_checkpoint(path)
    network.load_state_dict(checkpoint.weights)
    fresh = adam(network.parameters(), preset)
    write_checkpoint(path, checkpoint.step, checkpoint.seconds, asdict(shipped) | {"seed": 0}, network, fresh)
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--episodes", type=int, default=2400)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--workers", type=int, default=13, help="processes that make the matching network's batches")
    parser.add_argument("--start-from", type=Path, help="a model to go on from")
    parser.add_argument("--set", action="append", default=[], help="change a setting, as in margin=5")
    args = parser.parse_args()
    changes = parse_settings(args.set)
    shipped = PRESETS["small"].changed(
        changes
    )  # Whoever fine-tunes it needs neither the variety nor the large batches.
    preset, start = shipped.changed(SETTINGS | changes), time.monotonic()
    lessons = varied_lessons(args.episodes, preset)
    print(f"{len(set(lessons.examples))} removals in {time.monotonic() - start:.0f} s", flush=True)
    print(json.dumps(dict(zip(NETWORKS, in_parallel(train_one, NETWORKS, len(NETWORKS)), strict=True))), flush=True)
    save_model(args.out, shipped, {name: for_shipping(name) for name in NETWORKS})
