"""Training DeepPRO, and scoring registration."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from snugfit.cli.options import AsJson, DepthScale, Refine
from snugfit.cli.output import announce_compiling, print_json, print_table, say
from snugfit.cli.overwriting import Force, protect, protect_model
from snugfit.cli.training_options import Device, Minutes, Out, Resume, Seed, Steps, Workers
from snugfit.errors import InputError, needs_extra

if TYPE_CHECKING:
    from snugfit.evaluation.registration import Evaluation
    from snugfit.training.loop import Outcome

DATA_HELP = "A folder of meshes, a BOP set, posed depth sequences, ModelNet40, 3DMatch scenes or an .npz of pairs."
Split = Annotated[str, Option(help="Of a BOP set or ModelNet40.")]
Protocol = Annotated[str | None, Option(help="For meshes: camera, modelnet, renoised, independent or mixed.")]
PerView = Annotated[int, Option(help="Partners drawn for each view.")]
MaxAngle = Annotated[float, Option(help="The widest turn between two views that are paired.")]
Render = Annotated[bool, Option("--render", help="Render a BOP set's depth from its models and poses.")]
LoosePx = Annotated[int, Option(help="Widen the masks of a BOP set or of rendered meshes by this many pixels.")]


def train(
    data: Annotated[list[Path], Argument(help=DATA_HELP)],
    out: Out,
    preset: Annotated[str, Option(help="small, attention or paper.")] = "small",
    recipe: Annotated[str, Option(help="linemod (AdamW), large (LAMB, for many GPUs) or brief (SOAP).")] = "linemod",
    steps: Steps = None,
    minutes: Minutes = None,
    epochs: Annotated[float | None, Option(help="Or this many passes over the pairs. Default: the recipe's.")] = None,
    batch: Annotated[int, Option(help="Pairs a step, for each process.")] = 64,
    rate: Annotated[float | None, Option(help="The learning rate, instead of the recipe's.")] = None,
    augment: Annotated[bool, Option(help="Stretch, mirror and turn the pairs anew.")] = True,
    start_from: Annotated[Path | None, Option(help="Fine-tune the run in this folder.")] = None,
    freeze_batch_norm: Annotated[bool, Option("--freeze-batch-norm", help="Keep its statistics as they are.")] = False,
    validate: Annotated[Path | None, Option(help="Another set to score during training (its test split).")] = None,
    split: Split = "train",
    protocol: Protocol = None,
    variants: Annotated[int, Option(help="Shapes to generate from a folder of meshes.")] = 0,
    leave_out: Annotated[list[int] | None, Option(help="A BOP object not to train on.")] = None,
    per_view: PerView = 3,
    max_angle_deg: MaxAngle = 90.0,
    render: Render = False,
    loose_px: LoosePx = 0,
    depth_scale: DepthScale = None,
    seed: Seed = 0,
    device: Device = "auto",
    workers: Workers = 0,
    resume: Resume = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train DeepPRO. For several GPUs or machines, start it as `torchrun ... -m snugfit train deeppro ...`."""
    needs_extra("train")
    from snugfit.datasets.pairs import Selection
    from snugfit.deeppro.train import Course, load_bank, train_deeppro
    from snugfit.training.loop import Run
    from snugfit.training.team import join

    if steps is not None and epochs is not None:
        raise InputError("give --steps or --epochs, not both")
    protect_model(out, "deeppro", start_from, resume, force)
    course = Course(preset, recipe, batch, rate, augment, start_from)
    run = Run(out, steps or 0, minutes, seed, device, resume, workers, freeze_batch_norm=freeze_batch_norm, force=force)
    common = Selection("test", protocol, per_view, max_angle_deg, render, loose_px, depth_scale)
    announce_compiling()
    trained = replace(common, split=split, leave_out=tuple(leave_out or ()), variants=variants)
    bank, tested = load_bank(data, trained, course, workers), replace(common, only=trained.leave_out)
    held_out = load_bank([validate], tested, course, workers) if validate else None
    processes = join(device).size
    if steps is None:
        run = replace(run, steps=None if minutes and epochs is None else course.steps(epochs, len(bank), processes))
    _print_outcome(train_deeppro(bank, course, run, processes, held_out), out, as_json)


def _print_outcome(outcome: "Outcome", out: Path, as_json: bool) -> None:
    if outcome.leads and as_json:
        reported = ("steps", "seconds", "finished", "losses", "validation")
        print_json({"model": str(out), **{key: getattr(outcome, key) for key in reported}})
    elif outcome.leads:
        print(f"Wrote {out} after {outcome.steps:,} steps." + ("" if outcome.finished else " Go on with --resume."))
    raise Exit(0 if outcome.finished else 1)


def score(
    data: Annotated[Path, Argument(help=DATA_HELP)],
    method: Annotated[str, Option(help="auto, geometry, deeppro, icp, or centroids for icp from those.")] = "auto",
    model: Annotated[list[Path] | None, Option(help="A trained folder. Give several for their spread.")] = None,
    refine: Refine = True,
    poses: Annotated[Path | None, Option(help="Score this file of another method's poses instead.")] = None,
    export_pairs: Annotated[Path | None, Option(help="Only write the pairs to an .npz, for such a method.")] = None,
    out: Annotated[Path | None, Option(help="A folder for scores, curves, BOP results and the worst cases.")] = None,
    worst: Annotated[int, Option(min=0, help="How many of the worst cases to show there.")] = 15,
    most: Annotated[int | None, Option(min=1, help="Only the first so many pairs.")] = None,
    split: Split = "test",
    protocol: Protocol = None,
    skip_symmetric: Annotated[bool, Option("--skip-symmetric", help="Leave out symmetric meshes.")] = False,
    only: Annotated[list[int] | None, Option("--object", help="Only this BOP object.")] = None,
    per_view: PerView = 1,
    max_angle_deg: MaxAngle = 60.0,
    render: Render = False,
    loose_px: LoosePx = 0,
    depth_scale: DepthScale = None,
    seed: Seed = 0,
    force: Annotated[bool, Option("--force", help="Replace the file of --export-pairs.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score registration, snugfit's or another method's, on pairs whose true motion is known."""
    from snugfit.datasets.pair_sets import read_cases
    from snugfit.datasets.pairs import Case, Selection, write_pair_file
    from snugfit.evaluation.pose_files import evaluate_file
    from snugfit.evaluation.registration import evaluate, own_method
    from snugfit.files import make_folder
    from snugfit.report.worst_cases import write_evaluations

    if (poses or export_pairs) and (model or method != "auto" or not refine or (export_pairs and (poses or out))):
        raise InputError("--poses and --export-pairs run no method, and --export-pairs scores nothing: drop the rest")
    protect([data, poses], [out / "scores.csv", out / "bop.csv"] if out else [], export_pairs, force)
    common = Selection(split, protocol, per_view, max_angle_deg, render, loose_px, depth_scale, seed)
    selection = replace(common, only=tuple(only or ()), skip_symmetric=skip_symmetric)

    def cases() -> Iterator[Case]:
        return islice(read_cases(data, selection), most)

    announce_compiling()
    if export_pairs:
        write_pair_file(chosen := list(cases()), export_pairs)
        return print_json({"pairs": len(chosen)}) if as_json else print(f"Wrote {len(chosen)} pairs to {export_pairs}")
    shown = worst if out and make_folder(out) else 0
    if poses:
        runs = {poses.name: evaluate_file(cases(), poses, shown)}
    else:
        folders: list[Path | None] = [*model] if model else [None]
        runs = {str(one or method): evaluate(cases(), own_method(method, one, refine), shown) for one in folders}
    for file in write_evaluations(runs, out) if out else ():
        say(f"Wrote {file}")
    _print_scores(runs, as_json)


def _print_scores(runs: dict[str, "Evaluation"], as_json: bool) -> None:
    from snugfit.evaluation.registration import ERRORS, by_group, spread, summarise

    totals = {name: summarise(run.scores) for name, run in runs.items()}
    deviation = spread(list(totals.values())) if len(runs) > 1 else None
    groups = {name: by_group(run.scores) for name, run in runs.items()}
    if as_json:
        listed = [{"method": n, **totals[n], "groups": groups[n], "worst": run.worst} for n, run in runs.items()]
        return print_json({"runs": listed, "spread": deviation})
    (first, *_), counts = groups.values(), ("pairs", "right", "confident", "unsafe")
    lines = [*first.items()] if len(runs) == 1 and len(first) > 1 else []
    lines += [*totals.items(), *([("standard deviation", deviation)] if deviation else [])]
    rows = [
        [name, *(f"{row[key]:.7g}" if row[key] % 1 == 0 else f"{row[key]:.1f}" for key in counts)]
        + [f"{row[f'median_{key}']:.3g} / {row[f'mean_{key}']:.3g}" for key in ERRORS]
        + [f"{row['median_ms']:.1f}".replace("nan", "-")]
        for name, row in lines
    ]
    print_table(["", *counts, "rotation (deg)", "translation", "ADD", "ADD-S", "ms"], rows)
    print("Errors are median / mean. Lengths are in the set's unit: metres for BOP, sequences and 3DMatch.")


TRAIN: dict[str, Callable[..., None]] = {"deeppro": train}
EVAL: dict[str, Callable[..., None]] = {"registration": score}
