"""Fit the network of the registration verdict, src/snugfit/registration/risk.npz, to rendered pairs.

python benchmarks/train_verdict.py MESHES   # a folder of PLY files; the shipped weights had 122 household objects
"""

import argparse
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import torch
from scan_pairs import RIGHT, make_case
from torch import nn

from snugfit.cell.workers import in_parallel
from snugfit.geometry.poses import invert, rotation_angle
from snugfit.registration import risk, verify
from snugfit.registration.engine import search_any_side
from snugfit.registration.prepare import prepare
from snugfit.registration.probes import other_turns

COUNTS = {"packs": 1800, "things": 2600, "apart": 2400, "larger": 400, "mirrored": 1800, "unrelated": 600}
DOUBT_OF = {"larger": "size", "mirrored": "mirror", "unrelated": "chance"}
STAKES = [1.0, 1.0, 1.0, 4.0, 1.5]  # Of a right pose, and of each doubt.
SEED, HIDDEN, NETWORKS, STEPS, JITTER = 100, 32, 4, 500, 0.4


def examined(meshes: Path, job: tuple[str, int]) -> tuple | None:
    """The job, 0 if the pose is right or else the number of its doubt, and its signs.

    Nothing for a pose that never comes to be weighed, or that is neither clearly right nor clearly wrong.
    """
    case = make_case(meshes, job[0], SEED, job[1])
    pair, (best, *others) = search_any_side(prepare(case.source, case.target))
    error = case.error(T := pair.to_scans(best.T))
    if best.score < verify.LEAST_SCORE or verify.freedoms(pair, best) or RIGHT < error < 1.3 * RIGHT:
        return None
    doubt = DOUBT_OF.get(job[0]) or ("symmetry" if rotation_angle(invert(case.truth) @ T) > 0.3 else "chance")
    label = (error > RIGHT) * (1 + get_args(risk.Doubt).index(doubt))
    return job, label, risk.signs_of(pair, best, others + other_turns(pair, best))


def fit(signs: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """The mean of a few networks, as one wider network that takes the signs unscaled."""
    mean, sigma = signs.mean(0), signs.std(0)
    inputs, firsts, seconds, bias = torch.tensor((signs - mean) / sigma).float(), [], [], 0
    for seed in range(NETWORKS):
        torch.manual_seed(seed)
        network = nn.Sequential(nn.Linear(len(mean), HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, len(get_args(risk.Doubt))))
        optimiser = torch.optim.Adam(network.parameters(), weight_decay=4e-4)
        for step in range(STEPS):
            optimiser.param_groups[0]["lr"] = 0.02 * min(1, 2 * (1 - step / STEPS))
            optimiser.zero_grad()
            odds = nn.functional.pad(network(inputs + JITTER * torch.randn_like(inputs)), (1, 0))
            nn.functional.cross_entropy(odds, torch.tensor(labels), torch.tensor(STAKES)).backward()
            optimiser.step()
        first, shift, second, last = (weights.detach().numpy() for weights in network.parameters())
        firsts.append(np.column_stack([first / sigma, shift - first @ (mean / sigma)]))
        seconds.append(second)
        bias += last
    second = np.column_stack([*seconds, bias]) / NETWORKS
    return {"range": np.array([signs.min(0), signs.max(0)]), "first": np.vstack(firsts), "second": second}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("meshes", type=Path)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    jobs = [(kind, number) for kind, count in COUNTS.items() for number in range(count)]
    found = filter(None, in_parallel(partial(examined, args.meshes), jobs, args.workers))
    _, labels, signs = map(np.array, zip(*sorted(found, key=lambda row: row[0]), strict=True))
    np.savez(risk.WEIGHTS, **fit(signs, labels))
    print(f"Fitted to {len(labels)} poses, of which {np.count_nonzero(labels)} are wrong")
