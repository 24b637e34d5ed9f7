"""A registration evaluation as a folder: scores, curves, and a page of the worst cases with their pictures."""

import base64
import html
import io
from importlib.util import find_spec
from pathlib import Path

from PIL import Image

from snugfit.evaluation.curves import plot_curves
from snugfit.evaluation.pose_files import write_bop_results, write_scores
from snugfit.evaluation.registration import Evaluation, Failure, recall_curves
from snugfit.files import write_atomically
from snugfit.geometry.poses import Array, apply
from snugfit.report.canvas import AMBER, SERIES, captioned
from snugfit.report.scan_picture import panel_row, shown_points, view_of

STYLE = "body{font:16px system-ui;margin:2em}td,th{padding:.2em 1em .2em 0;text-align:left}img{max-width:100%}"


def write_evaluations(runs: dict[str, Evaluation], folder: Path) -> list[Path]:
    """The files written. With several runs, each one's are numbered in order. Curves need Matplotlib."""
    written = []
    for number, (name, run) in enumerate(runs.items(), 1):
        tag = f"-{number}" if len(runs) > 1 else ""
        written.append(folder / f"scores{tag}.csv")
        write_scores(run.scores, written[-1])
        if run.scores[0].sightings:
            written.append(folder / f"bop{tag}.csv")
            write_bop_results(run.scores, written[-1])
        if run.worst:
            written.append(folder / f"worst{tag}.html")
            write_atomically(written[-1], worst_page(name, run.worst).encode(errors="replace"))
    if find_spec("matplotlib"):
        written.append(folder / "curves.png")
        plot_curves(recall_curves({name: run.scores for name, run in runs.items()}), written[-1])
    return written


def draw_failure(failure: Failure) -> Image.Image:
    """The true alignment and the answer, each from the sensor and from the side."""
    case, score = failure.case, failure.score
    source, target = shown_points(case.source), shown_points(case.target)
    front = view_of(target, case.target.viewpoint)
    panels: dict[str, tuple[list[Array], Array]] = {}
    for name, T in (("True", case.truth), ("Found", score.T_target_source)):
        if T is not None:
            clouds = [apply(T, source), target]
            panels |= {name: (clouds, front), f"{name}, from the side": (clouds, front[:, [2, 1, 0]] * [-1, 1, 1])}
    title = f"{score.name}: {failure.cause}"
    return captioned(panel_row(panels, [AMBER, SERIES[0]]), title, [(AMBER, "source"), (SERIES[0], "target")])


def worst_page(method: str, worst: list[Failure]) -> str:
    """One offline HTML page."""
    rows, pictures = [], []
    for number, failure in enumerate(worst):
        score, stream = failure.score, io.BytesIO()
        draw_failure(failure).save(stream, "JPEG", quality=80)
        name, picture = html.escape(score.name), base64.b64encode(stream.getvalue()).decode()
        cells = (f"{score.add:.3g}", f"{score.rotation_deg:.1f}", score.verdict, failure.cause)
        rows.append(f'<tr><td><a href="#c{number}">{name}</a>' + "".join(f"<td>{html.escape(cell)}" for cell in cells))
        pictures.append(f'<p><img id="c{number}" alt="{name}" src="data:image/jpeg;base64,{picture}">')
    title = html.escape(f"The worst {len(worst)} pairs of {method}, by ADD")
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{STYLE}</style>'
    columns = "<tr><th>Pair<th>ADD<th>Rotation error (degrees)<th>Verdict<th>Likely cause"
    return "\n".join([head, f"<h1>{title}</h1><table>{columns}", *rows, "</table>", *pictures, "</html>\n"])
