"""What the shipped DeepPRO model adds to registration, and what it costs.

  python benchmarks/deeppro_figures.py SET.npz... [--least-overlap 0.5] [--with deeppro centroids ...]

deeppro, geometry  `register` with that method
unrefined          the network's own answer
centroids          the same refinement from the pose that joins the centroids
centroids-around   that, with the twelve turns around it that the network's answer also gets
both               the search's candidates and the network's, ranked together, as `auto` could
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np

from snugfit.datasets.pair_sets import read_cases
from snugfit.datasets.pairs import Case, Selection
from snugfit.deeppro.inference import AROUND, load_proposer
from snugfit.evaluation.registration import Answer, evaluate, own_method, summarise
from snugfit.geometry.poses import Pose, rigid
from snugfit.registration.engine import Proposer, register_by_proposer
from snugfit.registration.prepare import Pair
from snugfit.registration.search import search

NAMES = ("unrefined", "deeppro", "centroids", "centroids-around", "geometry", "both")


def proposed(propose: Proposer, case: Case) -> Answer:
    result = register_by_proposer(case.source, case.target, propose, None, True)
    return Answer(result.T_target_source, result.verdict)


def around_centroids(pair: Pair) -> list[Pose]:
    start = rigid(pair.to_work(np.eye(4))[:3, :3], np.zeros(3))
    return [start, *(start @ turn for turn in AROUND)]


def with_search(network: Proposer, pair: Pair) -> list[Pose]:
    """The engine searches again for rivals, so this row's time is too high: `deeppro` has the same work to do."""
    return [candidate.T for candidate in search(pair)] + network(pair)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--least-overlap", type=float, default=0, help="for files that state each pair's overlap")
    parser.add_argument("--with", dest="names", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--model", type=Path)
    args = parser.parse_args()
    methods = {
        "unrefined": own_method("deeppro", args.model, refine=False),
        "deeppro": own_method("deeppro", args.model),
        "centroids": own_method("centroids"),
        "centroids-around": partial(proposed, around_centroids),
        "geometry": own_method("geometry"),
        "both": partial(proposed, partial(with_search, load_proposer(args.model))),
    }
    for path in args.sets:
        cases = list(read_cases(path, Selection()))
        if args.least_overlap:
            cases = [cases[i] for i in np.flatnonzero(np.load(path)["overlap"] >= args.least_overlap)]
        for name in args.names:
            summary = summarise(evaluate(cases, methods[name]).scores)
            print(
                json.dumps({"set": path.stem, "method": name, **summary, "torch": "torch" in sys.modules}), flush=True
            )


if __name__ == "__main__":
    main()
