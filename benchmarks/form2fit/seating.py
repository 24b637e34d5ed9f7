"""How many parts the closed loop seats in the simulated cell, with Form2Fit's networks and with geometry.

"unrefined" tries each of the networks' own poses once, whatever its verdict, as the paper does. "untrained" is the
refined pipeline with random weights. Only the group "taught" has recipes.
"""

import argparse
import json
import tempfile
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from rendered import in_parallel

import snugfit
from snugfit.cell.loop import RETRIES, run
from snugfit.cell.trials import Setup, Tally, drive_trial

PLAIN = ("blister", "board", "tray")
GROUPS = {
    "varied poses": [Setup(PLAIN, kit_seed=seed) for seed in (1, 2)],
    "mixtures": [Setup(("mixture",))],
    "unseen kits": [Setup(PLAIN)],
    "taught": [Setup(("layers", "printed"))],
    "printed, no recipe": [Setup(("printed",))],
    "layers, no recipe": [Setup(("layers",))],
}
METHODS = ("refined", "unrefined", "untrained", "geometry")


def never_refusing(frame, model):
    plan = snugfit.plan(frame, method="form2fit", model=model, refine=False)
    return replace(plan, steps=plan.steps + [replace(step, verdict="confident") for step in plan.withheld], withheld=[])


def planner_for(method):
    if method == "unrefined":
        return partial(never_refusing, model=args.model)
    if method == "geometry":
        return partial(snugfit.plan, method="geometry")
    return partial(snugfit.plan, method="form2fit", model=args.model if method == "refined" else untrained)


def trial(task):
    group, method, index = task
    planner, setups = planner_for(method), GROUPS[group]
    setup = replace(setups[index * len(setups) // args.episodes], physics=args.physics)

    def drive(cell, lesson):
        taught = planner if lesson is None else partial(planner, recipe=snugfit.teach(lesson))
        return run(cell, taught, retries=0 if method == "unrefined" else RETRIES)

    return drive_trial(setup, args.seed, index, drive, teach=group == "taught")


def write_untrained(folder):
    import torch

    from snugfit.form2fit.network import make_network
    from snugfit.form2fit.presets import NETWORKS, PRESETS
    from snugfit.form2fit.trainer import save_model

    torch.manual_seed(0)
    save_model(folder, PRESETS["small"], {name: make_network(name, PRESETS["small"]) for name in NETWORKS})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="instead of the shipped one")
    parser.add_argument("--episodes", type=int, default=48, help="for each group and method")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--no-physics", dest="physics", action="store_false")
    parser.add_argument("--verbose", action="store_true", help="say why each unfilled kit stayed so")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        untrained = Path(scratch)
        if "untrained" in args.methods:
            in_parallel(write_untrained, [untrained])
        for method in args.methods:
            for group in args.groups:
                if method in ("unrefined", "untrained") and group not in list(GROUPS)[:3]:
                    continue
                trials = in_parallel(trial, [(group, method, index) for index in range(args.episodes)])
                print(json.dumps({"group": group, "method": method, **asdict(Tally.of(trials))}), flush=True)
                for each in trials if args.verbose else ():
                    if each.seated < each.parts:
                        print(" ", each.episode, each.kind, each.sensor, each.seated, "of", each.parts, each.reason)
