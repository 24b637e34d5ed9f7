"""Train the `paper` preset on the few samples of one episode, and score it on those same samples."""

import argparse
import json
from pathlib import Path

from rendered import fixed_episode

from snugfit.evaluation import placements
from snugfit.form2fit.inference import load_networks
from snugfit.form2fit.presets import PRESETS
from snugfit.form2fit.trainer import train_form2fit

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=2500, help="of the matching network; the others take a fifth")
    parser.add_argument("--workers", type=int, default=0)
    args = parser.parse_args()
    preset = PRESETS["paper"]
    (lessons,) = fixed_episode(0, "board", [preset], 0)
    for only, steps in ((["suction", "place"], args.steps // 5), (["matching"], args.steps)):
        outcomes = train_form2fit(lessons, preset, args.out, steps=steps, only=only, workers=args.workers)
        print(json.dumps({name: outcome.losses for name, outcome in outcomes.items()}))
    score = placements.score(placements.whole_planner(load_networks(args.out)), lessons.examples)
    print("ADD in mm on the training samples:", (1000 * score.errors[:, 0]).round(1).tolist())
