"""The paper's benchmark at `small` scale: five kits, each trained from scratch and tested at new poses.

Prints a line for each kit and method, then the totals and the planner's sampling. Writes the models and curves.png.
"""

import argparse
from pathlib import Path

import numpy as np
from rendered import FIVE_KITS, PER_KIT, fixed_lessons, in_parallel, report

from snugfit.evaluation import placements
from snugfit.form2fit.inference import load_networks
from snugfit.form2fit.presets import parse_settings
from snugfit.form2fit.trainer import train_form2fit

SAMPLINGS = (3, 10, 30)


def experiment(kit):
    # Of identical parts, only the order of removal says which slot is the true one.
    preset, out = PER_KIT.changed({"strict_order": kit == "layers"} | parse_settings(args.set)), args.out / kit
    (training,), (test,) = fixed_lessons(kit, args.samples, [preset], 0), fixed_lessons(kit, args.tests, [preset], 1)
    for only, steps in ((["suction", "place"], args.steps // 4), (["matching"], args.steps)):
        train_form2fit(training, preset, out, steps=steps, only=only, resume=True, validate_every=steps)
    networks = load_networks(out)
    methods = {
        "matching": placements.matching_alone(networks),
        "planner": placements.whole_planner(networks),
        "orb-pe": placements.orb_baseline(training.examples),
    }
    if kit == "board":
        methods |= {f"planner, sampling {n}": placements.whole_planner(networks, n) for n in SAMPLINGS}
    return {name: report(f"{kit}, {name}", placements.score(method, test.examples)) for name, method in methods.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--kits", nargs="+", choices=FIVE_KITS, default=["board", "layers", "printed", "blister", "tray"]
    )
    parser.add_argument("--samples", type=int, default=250, help="for training, of each kit")
    parser.add_argument("--tests", type=int, default=40)
    parser.add_argument("--steps", type=int, default=1000, help="of the matching network; the others take a quarter")
    parser.add_argument("--set", action="append", default=[], help="change a setting, as in margin=5")
    args = parser.parse_args()
    scores, totals = in_parallel(experiment, args.kits), {}
    for name in ("matching", "planner", "orb-pe"):
        errors, ms = np.vstack([each[name].errors for each in scores]), np.median([e[name].median_ms for e in scores])
        totals[name] = report(f"all, {name}", placements.summary(errors, float(ms)))
    placements.plot_scores(totals, args.out / "curves.png")
