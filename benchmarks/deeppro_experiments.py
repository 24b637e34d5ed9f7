"""Short runs of the DeepPRO supplement's experiments, each trained from scratch with the `small` preset.

    python benchmarks/deeppro_experiments.py LMO ROOMS.npz RUNS [--steps 240] [--batch 32] [--jobs 1]

LMO is a BOP folder with the eight Linemod-Occluded models and their test poses; depth is rendered from those.
ROOMS.npz holds 3DMatch pairs. Finished runs in RUNS are scored again without training.
"""

import argparse
import json
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from snugfit.datasets.pair_sets import open_pairs
from snugfit.datasets.pairs import Case, Group, Selection, read_pair_file
from snugfit.deeppro.bank import Bank, build_bank
from snugfit.deeppro.presets import PRESETS
from snugfit.deeppro.train import Course, train_deeppro
from snugfit.evaluation.registration import Answer, evaluate, own_method, spread, summarise
from snugfit.registration.prepare import scattered
from snugfit.training.loop import Run

OBJECTS = {1: "ape", 5: "can", 6: "cat", 8: "driller", 9: "duck", 10: "eggbox", 11: "glue", 12: "holepuncher"}
SEEDED = 6  # The object that is left out three times.
LOOSE_PX = 3
SCORED_PAIRS = 60  # Of each object.
Results = dict[str, dict[str, float]]


@cache
def rendered(lmo: Path, per_view: int, loose_px: int) -> list[Group]:
    return [
        group
        for shard in open_pairs(lmo, Selection(per_view=per_view, render=True, loose_px=loose_px))
        for group in shard()
    ]


def banked(groups: list[Group], course: Course) -> Bank:
    return build_bank([lambda: groups], PRESETS[course.preset].points)


def scored(name: str, cases: list[Case], model: Path) -> Results:
    methods = {"unrefined": own_method("deeppro", model, refine=False), "refined": own_method("deeppro", model)}
    return {f"{name} {kind}": summarise(evaluate(cases, method).scores) for kind, method in methods.items()}


def leave_one_out(lmo: Path, number: int, course: Course, run: Run) -> Results:
    name, held = f"{OBJECTS[number]} seed {run.seed}", f"object{number}"
    train_deeppro(banked([group for group in rendered(lmo, 40, 0) if group.name != held], course), course, run)
    results: Results = {}
    for masks, pixels in (("true", 0), ("loose", LOOSE_PX))[: 1 if run.seed else 2]:
        cases = [case for group in rendered(lmo, 1, pixels) if group.name == held for case in group.cases()]
        cases = [cases[i] for i in scattered(len(cases), SCORED_PAIRS)]
        results |= scored(f"{name} {masks}", cases, run.folder)
    return results | {f"{name} before": summarise(evaluate(cases, lambda _: Answer(np.eye(4))).scores)}


def rooms(path: Path, course: Course, run: Run) -> Results:
    """Trained on the first half of the pairs as they are, and scored on both halves."""
    (group,) = read_pair_file(path)
    half, cases = len(group.pairs) // 2, list(group.cases())
    train_deeppro(banked([replace(group, pairs=group.pairs[:half], truths=group.truths[:half])], course), course, run)
    return scored("rooms seen", cases[:half], run.folder) | scored("rooms unseen", cases[half:], run.folder)


def overfit(lmo: Path, run: Run) -> Results:
    """It ends with batch norm frozen, since the statistics of so small a batch are not those that it keeps."""
    course, (group, *_) = Course("paper", batch=4, augment=False), rendered(lmo, 1, 0)
    bank = banked([replace(group, pairs=group.pairs[:4], truths=group.truths[:4])], course)
    start = train_deeppro(bank, course, replace(run, folder=run.folder / "untrained", steps=0)).validation
    train_deeppro(bank, course, run)
    frozen = replace(run, folder=run.folder / "frozen", steps=(run.steps or 0) // 2, freeze_batch_norm=True)
    end = train_deeppro(bank, replace(course, rate=5e-5, start_from=run.folder), frozen).validation
    return {"paper preset untrained": start, "paper preset on 4 pairs": end}


def alone(experiment: Callable[[], Results]) -> Results:
    torch.set_num_threads(1)
    return experiment()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("lmo", "rooms", "runs"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=240)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--jobs", type=int, default=1, help="experiments at a time")
    parser.add_argument("--only", nargs="+", help="names of runs, such as cat-0 rooms paper")
    args = parser.parse_args()

    def run(name: str, seed: int = 0, share: int = 1) -> Run:
        return Run(args.runs / name, args.steps // share, seed=seed, resume=True)

    course = Course(batch=args.batch, rate=2e-3)
    held = [(number, 0) for number in OBJECTS] + [(SEEDED, 1), (SEEDED, 2)]
    experiments = {
        f"{OBJECTS[n]}-{s}": partial(leave_one_out, args.lmo, n, course, run(f"{OBJECTS[n]}-{s}", s)) for n, s in held
    }
    experiments["rooms"] = partial(rooms, args.rooms, replace(course, augment=False), run("rooms", share=2))
    experiments["paper"] = partial(overfit, args.lmo, run("paper", share=2))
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
