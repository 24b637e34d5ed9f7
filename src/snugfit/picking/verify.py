"""Whether a copy's pose is safe to act on. benchmarks/train_locating.py fits the weights to rendered heaps."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snugfit.errors import Verdict
from snugfit.geometry.odds import as_weights, odds_of
from snugfit.geometry.poses import Array, Pose, invert
from snugfit.geometry.threads import each
from snugfit.picking import fit as sparse
from snugfit.picking import likelihood as dense
from snugfit.picking import lines
from snugfit.picking.holes import has_other_holes
from snugfit.picking.part import Part
from snugfit.picking.probes import looseness
from snugfit.picking.ranges import Ranges
from snugfit.picking.search import Fit
from snugfit.picking.symmetries import coincide

WEIGHTS = Path(__file__).with_name("risk.json")
# The odds that one pose is of another thing or the wrong way round, and that it is a little off. Most are far safer.
MOST_MISTAKEN, MOST_VAGUE = 0.02, 0.05
OFF, STRAY = 0.028, 0.02  # A pose is right if at most this share of the surface is this share of the diameter off.
CLEARANCE = 0.002  # Metres.
MOST_DRAWN, MOST_STEPS, SETTLED = 3, 3, 0.08
CLOSE = 25.0  # A rival that the search puts further behind is not drawn.
DRAWN_LEAD = 2.5  # What drawing would make of each unit of that lead.
LINE_ODDS = 2.0  # For each voxel of contour that lies on a line.
USUALLY_UNLINED = 0.5
MOST_LEAD = 150.0

DOUBTS = {
    "chance": "something else could look like this: move what covers it, add a view, or look closer",
    "way round": "it would look much the same turned another way: add a view, or look closer",
    "vague": "what shows of it does not fix its pose closely: add a view, or look closer",
}
VARIANT = "it has a hole that the model lacks, or lacks one that the model has: it may be another variant of the part"


class Signs(NamedTuple):
    """More of any is worse. Lengths are in voxels, and most are logarithms."""

    # The surface.
    unseen: float
    smallness: float  # Of what is seen, beside what the part usually shows.
    misfit: float
    excess_misfit: float  # Over that of the best copies in the frame.
    past: float
    grazed: float
    through: float
    sunk: float
    # The contours.
    unmet: float
    looseness: float  # Of those that are not hidden.
    runs_on: float
    plainly_runs_on: float  # A sharp camera would show the gap to a neighbour.
    misplaced: float
    unlined: float  # In the intensity image.
    lines_off: float
    # Other poses.
    tie: float  # Minus the lead over the best rival: by both scores, by the drawing's and by the search's.
    drawn_tie: float
    sparse_tie: float
    worst_tie: float
    misfit_tie: float
    crowd: float
    alike: float  # How nearly the part is symmetric in another way.
    vagueness: float  # Of the pose, in the direction that matters most; by the drawing, and by the search.
    sparse_vagueness: float
    restless: float
    # The camera.
    noise: float
    blur: float
    pixel: float
    bend: float
    depth_only: float


@dataclass(frozen=True, eq=False)
class Drawn:
    fit: Fit
    T: Pose  # T_part_world, in voxels.
    sums: Array
    system: Array
    lined: Array
    moved: float  # By the last step.

    @property
    def score(self) -> float:
        return self.fit.score + float(self.sums[dense.ODDS])

    @property
    def misfit(self) -> float:
        return float(np.log((self.sums[dense.SQUARES] + 0.1) / (self.sums[dense.FITS] + 0.1)))


@dataclass(frozen=True, eq=False)
class Copy:
    T: Pose
    visible: float
    rivals: list[Pose]
    signs: Signs
    diameter: float  # Metres.
    variant: bool = False  # Its holes are seen to differ from the model's.

    @cached_property
    def odds(self) -> Array:
        """Of each doubt. The weights allow an error that grows with the part, but a pocket's clearance hardly does."""
        stricter = np.clip((OFF * self.diameter / CLEARANCE) ** 2, 1, 2.5)
        return odds_of(_weights(), np.array([self.signs]))[:, 0] * [1, 1, stricter]

    @property
    def risk(self) -> float:
        return float(1 - 1 / (1 + self.odds.sum()))

    def judged(self) -> tuple[Verdict, str]:
        if self.variant:
            return "ambiguous", VARIANT
        if is_sure(self.odds, self.visible):
            return "confident", "its surface and its edges are where they should be, and no other pose comes close"
        return "ambiguous", list(DOUBTS.values())[(self.odds / [MOST_MISTAKEN, MOST_MISTAKEN, MOST_VAGUE]).argmax()]


def is_sure(odds: Array, visible: Array | float) -> Array:
    """A copy that is much hidden cannot be picked yet, and will show better by then, so it is worth little risk."""
    share = np.interp(visible, [0.55, 0.75], [0.1, 1.0])
    return (odds[0] + odds[1] <= share * MOST_MISTAKEN) & (odds[2] <= share * MOST_VAGUE)


def examine(part: Part, views: Sequence[Ranges], copies: list[list[Fit]]) -> list[Copy]:
    shown = copies[::2] + copies[1::2]  # Each thread gets as many of the poor ones, which have more rivals.
    contests = each(partial(_contest, part, views), shown)
    usual = np.median([drawn[0].misfit for drawn in sorted(contests, key=lambda drawn: -drawn[0].score)[:3]] or [0.0])
    found = [_copy(part, views, fits, drawn, usual) for fits, drawn in zip(shown, contests, strict=True)]
    kept: list[Copy] = []
    for copy in sorted(found, key=lambda copy: copy.risk):  # The winners of two contests may be one pose.
        kept += [copy] * all(is_rival(part, copy.T, other.T) for other in kept)
    return each(partial(_with_holes_checked, part, views), kept)


def _with_holes_checked(part: Part, views: Sequence[Ranges], copy: Copy) -> Copy:
    sure = is_sure(copy.odds, copy.visible)
    return replace(copy, variant=True) if sure and any(has_other_holes(part.mesh, copy.T, v) for v in views) else copy


def _contest(part: Part, views: Sequence[Ranges], fits: list[Fit]) -> list[Drawn]:
    """A copy's pose and its close rivals, best first."""
    close = [fit for fit in fits[:MOST_DRAWN] if fit.score > fits[0].score - CLOSE]
    drawn = [_drawn(part, views, one) for one in close]
    best, *others = sorted(drawn, key=lambda each: _leads(drawn[0], each).sum())
    return [best, *(other for other in others if is_rival(part, best.T, other.T))]


def is_rival(part: Part, A: Pose, B: Pose) -> bool:
    """Whether one of two poses would be wrong, or nearly so, if the other were true."""
    return not coincide(part.skin, A, B, 0.85 * OFF * 2 * part.radius, 0.85 * STRAY)


def _drawn(part: Part, views: Sequence[Ranges], fit: Fit) -> Drawn:
    """Refined until it stays put, with the odds that the last step should bring."""
    T = fit.T.copy()
    for _ in range(MOST_STEPS):
        sums, system = dense.compare(part.mesh, T, views)
        sigma = dense.sigma_of(views[0], _range(views[0], T))
        lined = lines.compare(part.aspects, T, views, sigma, system)
        solved = system.copy()
        sparse.step_each(T[None], solved[None], sums[[dense.FITS]])
        if (moved := float(np.sqrt(solved[:, 6] @ part.stiffness @ solved[:, 6]))) < SETTLED:
            break
    sums[dense.ODDS] += 0.5 * (solved[:, 6] @ system[:, 6]) / sigma**2
    return Drawn(fit, T, sums, system, lined, moved)


def _leads(one: Drawn, other: Drawn) -> Array:
    """By the drawing, by the search and by the lines.

    How much contour an aspect samples is partly chance, so the last two compare shares.
    """
    sizes = np.array(
        [[each.fit.evidence[[sparse.AREA, sparse.LENGTH]].sum(), each.lined[lines.SHOWN]] for each in (one, other)]
    )
    shares = [[each.fit.score, LINE_ODDS * each.lined[lines.LINED]] for each in (one, other)] / (sizes + 1)
    return np.array([one.sums[dense.ODDS] - other.sums[dense.ODDS], *(shares[0] - shares[1]) * sizes.min(0)])


def _range(view: Ranges, T_part_world: Pose) -> float:
    return abs(float((view.T_camera_world @ invert(T_part_world))[2, 3]))


def _copy(part: Part, views: Sequence[Ranges], fits: list[Fit], contest: list[Drawn], usual_misfit: float) -> Copy:
    best, *others = contest
    sums, seen, view = best.sums, best.fit.evidence, min(views, key=lambda view: _range(view, best.T))
    drawn, area, length = sums[dense.DRAWN] + 1e-9, seen[sparse.AREA], seen[sparse.LENGTH] - seen[sparse.RESTS] + 1e-9
    undrawn = [fit for index, fit in enumerate(fits) if index >= MOST_DRAWN or fit.score <= fits[0].score - CLOSE]
    far = [fits[0].score - fit.score for fit in undrawn if is_rival(part, best.T, fit.T)]
    leads = [_leads(best, other) for other in others] + [lead * np.array([DRAWN_LEAD - 1, 1, 0.3]) for lead in far]
    leads.append(MOST_LEAD * np.array([0.6, 0.4, 0.2]))
    ties = -np.arcsinh(np.min([[sum(lead), *lead[:2], lead[:2].min()] for lead in leads], axis=0) / 4)
    distance = _range(view, best.T)
    sigma, pixel = dense.sigma_of(view, distance), distance / view.lens[0]
    vagueness = [0.5 * np.log(looseness(part, system)[0][-1] * sigma**2) for system in (best.system, best.fit.system)]
    lined = any(view.gray.size > 1 for view in views)
    signs = Signs(
        unseen=1 - sums[dense.FITS] / drawn,
        smallness=-np.log((sums[dense.FITS] + 1) / part.aspects.areas.mean()),
        misfit=best.misfit,
        excess_misfit=max(best.misfit - usual_misfit, 0.0),
        past=np.log(sums[dense.PAST] / drawn + 0.005),
        grazed=np.log(sums[dense.GRAZED] / drawn + 0.005),
        through=np.log(seen[sparse.THROUGH] / area + 0.005),
        sunk=float(np.clip(best.fit.sunk, 0.3, 2.0)),
        unmet=1 - seen[sparse.MEETS] / length,
        looseness=1 - seen[sparse.MEETS] / (seen[[sparse.EDGED, sparse.MISPLACED, sparse.RUNS_ON]].sum() + 1e-9),
        runs_on=seen[sparse.RUNS_ON] / length,
        plainly_runs_on=seen[sparse.RUNS_ON] / length / (sigma + view.blur * pixel),
        misplaced=np.log(seen[sparse.MISPLACED] / length + 0.02),
        unlined=1 - best.lined[lines.LINED] / (best.lined[lines.SHOWN] + 3) if lined else USUALLY_UNLINED,
        lines_off=1 - best.lined[lines.LINED] / (best.lined[lines.BESIDE] + 5) if lined else USUALLY_UNLINED,
        tie=ties[0],
        drawn_tie=ties[1],
        sparse_tie=ties[2],
        worst_tie=ties[3],
        misfit_tie=max([-1.0, *(min(best.misfit - other.misfit, 0.3) for other in others)]),
        crowd=float(len(others)),
        alike=-np.log(part.likeness.difference + 0.01),
        vagueness=vagueness[0],
        sparse_vagueness=vagueness[1],
        restless=np.log(best.moved + 0.02),
        noise=np.log(sigma),
        blur=np.log(view.blur * pixel),
        pixel=np.log(pixel),
        bend=view.bend,
        depth_only=not lined,
    )
    return Copy(best.T, min(sums[dense.FITS] / drawn, 1.0), [other.T for other in others], signs, part.diameter)


@cache
def _weights() -> Array:
    return as_weights(json.loads(WEIGHTS.read_bytes()), list(DOUBTS), Signs._fields)
