"""The supplement's experiments at `small` scale: five kits, each trained from scratch and tested at new poses.

Then each variant changes one setting, on the first two kits named. Writes results.json, and the curves as a picture.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from rendered import FIVE_KITS, fixed_lessons, in_parallel

from snugfit.cli.output import plain
from snugfit.evaluation import placements
from snugfit.form2fit.inference import load_networks
from snugfit.form2fit.presets import NETWORKS, PRESETS, parse_settings
from snugfit.form2fit.trainer import train_form2fit

BASE = PRESETS["small"].changed({"strict_order": True, "crop": 112})
VARIANTS = [
    "descriptor=24",  # No change: the others' baseline, with their shorter training.
    "descriptor=3",
    "descriptor=8",
    "margin=1",
    "margin=2",
    "rotations=16",
    "pixel=0.003",
    "hard_negatives=false",
    "draws=1",
    "subtract_background=false",
]
SAMPLINGS = (3, 10, 30, 100, None)


def preset_for(variant):
    return BASE.changed({"matching_batch": args.batch} | parse_settings([variant] if variant else []))


def seeing(preset):
    """The settings that decide what the images hold."""
    return preset.pixel, preset.subtract_background


def experiment(task):
    kit, variant = task
    preset, out = preset_for(variant), args.out / kit / (variant or "whole")
    training = lessons[kit, "train"][seeing(preset)]
    train_form2fit(training, preset, out, steps=args.short_steps if variant else args.steps, only=["matching"])
    if not variant:
        train_form2fit(training, preset, out, steps=args.short_steps, only=NETWORKS[:2])
    return scored(kit, variant, "matching")


def scored(kit, variant, method, sampling=None):
    networks = None if method == "orb-pe" else load_networks(args.out / kit / (variant or "whole"))
    training, test = (lessons[kit, stream][seeing(preset_for(variant))].examples for stream in ("train", "test"))
    if method == "orb-pe":
        return placements.score(placements.orb_baseline(training), test)
    answer = (
        placements.whole_planner(networks, sampling) if method == "planner" else placements.matching_alone(networks)
    )
    return placements.score(answer, test)


def score_again(task):
    return scored(*task)


def pooled(scores):
    return placements.summary(np.vstack([s.errors for s in scores]), float(np.median([s.median_ms for s in scores])))


def row(score):
    return plain(score) | {"within_5mm": float(np.mean(score.errors[:, 0] < 0.005))}


def main():
    varied = args.kits[:2] if args.short_steps and args.variants else []
    for kit in args.kits:
        presets = {seeing(preset): preset for preset in map(preset_for, VARIANTS if kit in varied else [None])}
        for number, (stream, count) in enumerate((("train", args.samples), ("test", args.tests))):
            made = fixed_lessons(kit, count, list(presets.values()), number)
            lessons[kit, stream] = dict(zip(presets, made, strict=True))
    tasks = [(kit, None) for kit in args.kits] + [(kit, variant) for variant in VARIANTS for kit in varied]
    trained = dict(zip(tasks, in_parallel(experiment, tasks), strict=True))
    others = [(kit, None, "orb-pe", None) for kit in args.kits]
    others += [(kit, None, "planner", sampling) for sampling in SAMPLINGS for kit in args.kits]
    more = dict(zip(others, in_parallel(score_again, others), strict=True))
    by_method = {"matching": {kit: trained[kit, None] for kit in args.kits}}
    by_method |= {name: {kit: more[kit, None, name, None] for kit in args.kits} for name in ("planner", "orb-pe")}
    totals = {name: pooled(by_kit.values()) for name, by_kit in by_method.items()}
    results = {name: {kit: row(s) for kit, s in (by_method[name] | {"all": totals[name]}).items()} for name in totals}
    results["variants"] = {v: row(pooled([trained[kit, v] for kit in varied])) for v in VARIANTS if varied}
    results["sampling"] = {str(n): row(pooled([more[kit, None, "planner", n] for kit in args.kits])) for n in SAMPLINGS}
    (args.out / "results.json").write_text(json.dumps(results, indent=1))
    placements.plot_scores(totals, args.out / "curves.png")
    for group, rows in results.items():
        for name, r in rows.items():
            figures = f"{r['areas']['add']:.3f}, rotation area {r['areas']['rotation_deg']:.3f}"
            print(f"{group:9} {name:26} {r['cases']:4} cases: ADD area {figures}, {r['within_5mm']:.0%} within 5 mm")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--kits", nargs="+", choices=FIVE_KITS, default=["board", "printed", "blister", "layers", "tray"]
    )
    parser.add_argument("--samples", type=int, default=500, help="for training, of each kit")
    parser.add_argument("--tests", type=int, default=60)
    parser.add_argument("--steps", type=int, default=2500, help="of the five kits' matching networks")
    parser.add_argument("--short-steps", type=int, default=700, help="of the heatmaps and of the variants")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--no-variants", dest="variants", action="store_false")
    args, lessons = parser.parse_args(), {}
    main()
