"""Fit kitting/silhouettes.json: the true edge of a rounded part, from the edge that a camera sees.

Meshes are laid on the table at 50 to 100 mm and rendered by cameras of varied noise, blur, height, tilt and baseline.
One mesh in five is held out, and the figures printed are for those.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
import torch

import snugfit
from snugfit.geometry.outline import loop_normals
from snugfit.geometry.poses import apply, invert, lifted, planar
from snugfit.kitting import silhouettes
from snugfit.kitting.edges import trace_edge
from snugfit.kitting.scene import find_scene
from snugfit.sensing.heightmap import look_down
from snugfit.synthetic.mesh import Mesh, join, table
from snugfit.synthetic.render import CONSUMER, INDUSTRIAL, render
from snugfit.synthetic.solids import resting_solids

SPOTS = [(x, y) for x in np.arange(-2, 3) * 0.14 for y in (-0.14, 0, 0.14)]


def examples(solids: list, scenes: int, rng: np.random.Generator) -> list:
    """For each part seen: its mesh's number, its edge's features and normals, and how far the truth lies beyond."""
    found = []
    for scene in range(scenes):
        base, (noise, blur, distance, baseline) = (INDUSTRIAL, CONSUMER)[scene % 2], rng.uniform(0.7, 1.3, 4)
        sensor = replace(base, noise=noise * base.noise, blur_px=blur * base.blur_px, baseline=baseline * base.baseline)
        sensor = replace(sensor, distance=(0.3 * distance + 0.7) * base.distance, max_tilt_deg=1.2 * base.max_tilt_deg)
        chosen = rng.choice(len(solids), len(SPOTS), replace=False)
        poses = [planar(*spot + rng.uniform(-0.012, 0.012, 2), rng.uniform(0, 7)) for spot in SPOTS]
        meshes = [solids[i].mesh.placed(lifted(T)).shaded(0.7) for i, T in zip(chosen, poses, strict=True)]
        view = look_down(render(join([*meshes, table()]), sensor, sensor.mounted(rng), rng), None)
        T_world_table = view.T_frame_table[np.ix_([0, 1, 3], [0, 1, 3])]
        for part in find_scene(view).parts:
            spot = np.linalg.norm(SPOTS - apply(T_world_table, part.outline.centre), axis=1).argmin()
            area = solids[chosen[spot]].area
            if part.flat or part.cut or not 0.6 < part.outline.area / area.area < 1.3:
                continue
            edge, _, ramp = trace_edge(part.view, part.view.heights, part.mask)
            points = shapely.points(apply(invert(poses[spot]) @ T_world_table, part.view.to_table(edge)))
            truth = 1000 * shapely.distance(area.boundary, points) * np.where(shapely.contains(area, points), 1, -1)
            features = silhouettes.features(part.view, part.view.heights, edge, ramp[:, 0])
            found.append((chosen[spot], features, loop_normals(edge, 4), truth))
    return found


def fit(features: np.ndarray, truth: np.ndarray, steps: int = 4000) -> torch.nn.Sequential:
    """A mean and a log scale, by the likelihood of Student's t."""
    torch.manual_seed(0)
    x, y = torch.tensor(features, dtype=torch.float32), torch.tensor(truth, dtype=torch.float32)
    network = torch.nn.Sequential(torch.nn.Linear(x.shape[1], 24), torch.nn.ReLU(), torch.nn.Linear(24, 2))
    optimiser = torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        batch = torch.randint(len(x), (512,))
        mean, log_scale = network(x[batch]).T
        optimiser.zero_grad()
        (2.5 * torch.log1p(((y[batch] - mean) / log_scale.exp()) ** 2 / 4) + log_scale).mean().backward()
        optimiser.step()
        schedule.step()
    return network


def shift(normals: np.ndarray, errors: np.ndarray, sigmas: np.ndarray) -> float:
    """How far off centre these errors would put a part."""
    weights = 1 / (sigmas**2 + (errors - np.median(errors)) ** 2 / 6)
    terms = np.column_stack([normals, np.ones(len(errors))])
    return float(np.hypot(*np.linalg.solve(terms.T * weights @ terms, terms.T * weights @ errors)[:2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path, help="a folder of PLY meshes")
    parser.add_argument("--scenes", type=int, default=120)
    args, rng, solids = parser.parse_args(), np.random.default_rng(0), []
    for path in sorted(args.meshes.glob("*.ply")):
        scan = snugfit.read_scan(path)
        solid = resting_solids(Mesh.of(scan.points / np.ptp(scan.points), scan.faces), rng.uniform(0.03, 0.05))[0]
        solids += [solid] * (0.008 < solid.height < 0.045)
    found = examples(solids, args.scenes, rng)
    seen, unseen = ([entry for entry in found if (entry[0] % 5 == 0) == held] for held in (False, True))
    network = fit(*(np.concatenate([entry[column] for entry in seen]) for column in (1, 3)))
    layers = [np.round(values.detach().numpy().T.astype(float), 3).tolist() for values in network.parameters()]
    silhouettes.WEIGHTS.write_text(json.dumps(layers) + "\n")
    shifts = []
    for _, features, normals, truth in unseen:
        mean, log_scale = network(torch.tensor(features, dtype=torch.float32)).detach().numpy().T
        shifts.append(
            [shift(normals, truth, np.full(len(truth), 0.6)), shift(normals, truth - mean, np.exp(log_scale))]
        )
    print(f"{len(solids)} meshes, {len(seen)} views fitted, {len(unseen)} held out")
    for name, (median, most) in zip(("as seen", "corrected"), np.quantile(shifts, [0.5, 0.9], axis=0).T, strict=True):
        print(f"{name}: off centre by a median of {median:.2f} mm, and nine in ten within {most:.2f} mm")


if __name__ == "__main__":
    main()
