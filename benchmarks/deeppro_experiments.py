"""Short runs of the DeepPRO supplement's experiments, each trained from scratch with the `small` preset.

    python benchmarks/deeppro_experiments.py LMO ROOMS.npz RUNS [--steps 2000] [--jobs 12]

LMO is a BOP folder with the eight Linemod-Occluded models and their test poses; depth is rendered from those.
ROOMS.npz holds 3DMatch pairs. Finished runs in RUNS are scored again without training.
"""

import argparse
import json
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from snugfit.datasets.pair_sets import read_cases
from snugfit.datasets.pairs import Case, Selection, read_pair_file
from snugfit.deeppro.bank import Bank, build_bank
from snugfit.deeppro.presets import PRESETS
from snugfit.deeppro.train import Course, load_bank, train_deeppro
from snugfit.evaluation.registration import evaluate, own_method, spread, summarise
from snugfit.training.loop import Run

OBJECTS = {1: "ape", 5: "can", 6: "cat", 8: "driller", 9: "duck", 10: "eggbox", 11: "glue", 12: "holepuncher"}
SEEDED = 6  # The object that is left out three times.
LOOSE_PX = 3
Results = dict[str, dict[str, float]]


def fit(bank: Bank, course: Course, run: Run) -> dict[str, float]:
    return train_deeppro(bank, course, run).validation


def scored(name: str, cases: list[Case], model: Path) -> Results:
    methods = {"unrefined": own_method("deeppro", model, refine=False), "refined": own_method("deeppro", model)}
    return {f"{name} {kind}": summarise(evaluate(cases, method).scores) for kind, method in methods.items()}


def leave_one_out(lmo: Path, number: int, run: Run) -> Results:
    name, tested = f"{OBJECTS[number]} seed {run.seed}", Selection(render=True, only=(number,))
    bank = load_bank([lmo], Selection(render=True, leave_out=(number,), per_view=40), Course())
    results = {f"{name} training": fit(bank, Course(), run)}
    for masks, pixels in (("true", 0), ("loose", LOOSE_PX)):
        results |= scored(f"{name} {masks}", list(read_cases(lmo, replace(tested, loose_px=pixels))), run.folder)
    return results


def rooms(path: Path, run: Run) -> Results:
    """Trained on the first half of the pairs, and scored on both halves."""
    (group,) = read_pair_file(path)
    half, cases = len(group.pairs) // 2, list(group.cases())
    first = replace(group, pairs=group.pairs[:half], truths=group.truths[:half])
    fit(build_bank([lambda: [first]], PRESETS["small"].points), Course(), run)
    return scored("rooms seen", cases[:half], run.folder) | scored("rooms unseen", cases[half:], run.folder)


def overfit(lmo: Path, run: Run) -> Results:
    course = Course("paper", batch=32, augment=False)
    bank = load_bank([lmo], Selection(render=True, only=(SEEDED,)), course)
    return {"paper preset on 8 pairs": fit(replace(bank, pairs=bank.pairs[:8], truths=bank.truths[:8]), course, run)}


def alone(experiment: Callable[[], Results]) -> Results:
    torch.set_num_threads(1)
    return experiment()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("lmo", "rooms", "runs"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=1, help="experiments at a time")
    parser.add_argument("--only", nargs="+", help="names of runs, such as cat-0 rooms paper")
    args = parser.parse_args()

    def run(name: str, seed: int = 0, share: int = 1) -> Run:
        return Run(args.runs / name, args.steps // share, seed=seed, resume=True, validate_every=args.steps)

    held = [(number, 0) for number in OBJECTS] + [(SEEDED, 1), (SEEDED, 2)]
    experiments = {
        f"{OBJECTS[n]}-{s}": partial(leave_one_out, args.lmo, n, run(f"{OBJECTS[n]}-{s}", s)) for n, s in held
    }
    experiments["rooms"] = partial(rooms, args.rooms, run("rooms", share=3))
    experiments["paper"] = partial(overfit, args.lmo, run("paper", share=4))
    results: Results = {}
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        for found in pool.map(alone, [experiments[name] for name in args.only or experiments]):
            results |= found
            for name, figures in found.items():
                print(json.dumps({"run": name, **figures}), flush=True)
    seeds = [results.get(f"{OBJECTS[SEEDED]} seed {seed} true unrefined", {}) for seed in range(3)]
    if all(seeds):
        print(json.dumps({"run": "standard deviation over seeds", **spread(seeds)}))


if __name__ == "__main__":
    main()
