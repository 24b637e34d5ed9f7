"""The supplement's experiments as short runs: each changes one setting of the matching network, on one board."""

import argparse
from pathlib import Path

from rendered import PER_KIT, fixed_lessons, in_parallel, report

from snugfit.evaluation import placements
from snugfit.form2fit.inference import load_networks
from snugfit.form2fit.presets import parse_settings
from snugfit.form2fit.trainer import train_form2fit

VARIANTS = [
    "descriptor=24",  # No change.
    "descriptor=3",
    "margin=1",
    "rotations=16",
    "pixel=0.003",
    "hard_negatives=false",
    "subtract_background=false",
]


def seeing(preset):
    """The settings that decide what the images hold."""
    return preset.pixel, preset.subtract_background


def experiment(task):
    variant, seed = task
    preset, out = presets[variant], args.out / f"{variant}-{seed}"
    train_form2fit(training[seeing(preset)], preset, out, steps=args.steps, only=["matching"], seed=seed, resume=True)
    method = placements.matching_alone(load_networks(out))
    report(f"{variant}, seed {seed}", placements.score(method, test[seeing(preset)].examples))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--variants", nargs="+", default=VARIANTS)
    parser.add_argument("--samples", type=int, default=120)
    parser.add_argument("--tests", type=int, default=40)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    presets = {variant: PER_KIT.changed(parse_settings([variant])) for variant in args.variants}
    kinds = {seeing(preset): preset for preset in presets.values()}
    training, test = (
        dict(zip(kinds, fixed_lessons("board", count, list(kinds.values()), stream), strict=True))
        for stream, count in enumerate((args.samples, args.tests))
    )
    in_parallel(experiment, [(variant, seed) for seed in range(args.seeds) for variant in args.variants])
