"""The DeepPRO supplement's comparison: other methods, each tuned on its grid, beside snugfit's.

    python benchmarks/registration_peers.py SET [--render] [--pairs 80] [--tune 16] [--with icp-plane fgr ...]

SET is anything that `snugfit eval registration` reads, in metres. Each method's grid is tried on `--tune` of the
pairs, and its best setting then runs on them all, which favours it. No answer of theirs is refined afterwards.
A method whose package is missing is skipped: docs/deeppro-comparison.md has the install lines.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from snugfit.datasets.pair_sets import read_cases
from snugfit.datasets.pairs import Case, Selection
from snugfit.evaluation.registration import Answer, evaluate, own_method, summarise
from snugfit.geometry.poses import Array, Pose, rigid
from snugfit.registration.prepare import scattered

VOXELS = (0.001, 0.01, 0.1)  # The supplement's.
GO_ICP_SECONDS = 5.0  # Of processor time.
GO_ICP_NODES = 100  # The supplement's 300 would take 27 times as long to fill.


def oriented(points: Array, voxel: float) -> Any:
    import open3d as o3d

    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points)).voxel_down_sample(voxel)
    cloud.estimate_normals(o3d.geometry.KDTreeSearchParamHybrid(2 * voxel, 30))
    cloud.orient_normals_towards_camera_location()
    return cloud


def icp(source: Array, target: Array, plane: bool, voxel: float, reach: float) -> Pose:
    import open3d as o3d

    o3r = o3d.pipelines.registration
    step = o3r.TransformationEstimationPointToPlane() if plane else o3r.TransformationEstimationPointToPoint()
    start = rigid(np.eye(3), target.mean(0) - source.mean(0))
    return o3r.registration_icp(oriented(source, voxel), oriented(target, voxel), reach, start, step).transformation


def fgr(source: Array, target: Array, voxel: float) -> Pose:
    import open3d as o3d

    o3r, clouds = o3d.pipelines.registration, [oriented(points, voxel) for points in (source, target)]
    features = [o3r.compute_fpfh_feature(c, o3d.geometry.KDTreeSearchParamHybrid(5 * voxel, 100)) for c in clouds]
    options = o3r.FastGlobalRegistrationOption(maximum_correspondence_distance=0.02, decrease_mu=True)
    return o3r.registration_fgr_based_on_feature_matching(*clouds, *features, options).transformation


def kiss(source: Array, target: Array, voxel: float) -> Pose:
    import kiss_matcher

    scale = 0.3 / voxel  # Its thresholds are made for this voxel.
    matcher = kiss_matcher.KISSMatcher(kiss_matcher.KISSMatcherConfig(0.3))
    found = matcher.estimate(*((scale * points).astype(np.float32) for points in (source, target)))
    return rigid(found.rotation, np.array(found.translation) / scale)


def in_unit_cube(solve: Callable[..., Pose], points: int, source: Array, target: Array, **setting: Any) -> Pose:
    """Solve for a few points of each cloud, centred and scaled alike into [-1, 1]."""
    a, b = (cloud[scattered(len(cloud), points)] for cloud in (source, target))
    here, there = a.mean(0), b.mean(0)
    size = max(np.abs(a - here).max(), np.abs(b - there).max())
    T = solve((a - here) / size, (b - there) / size, **setting)
    return rigid(T[:3, :3], size * T[:3, 3] + there - T[:3, :3] @ here)


def gmm(source: Array, target: Array, components: int) -> Pose:
    from probreg.l2dist_regs import registration_gmmreg

    found = registration_gmmreg(source, target, n_gmm_components=components)
    return rigid(found.rot, found.t)


def joint(source: Array, target: Array, iterations: int) -> Pose:
    from jrmpc.numpy import jrmpc

    found = jrmpc([source.T, target.T], max_num_iter=iterations)
    first, second = (rigid(R, np.ravel(t)) for R, t in zip(found.R, found.t, strict=True))
    return np.linalg.solve(second, first)


def go_icp(source: Array, target: Array, trim: float) -> Pose:
    """In a process of its own, since its search cannot be interrupted."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_go_icp, source[:500], target, trim).result()


def _go_icp(source: Array, target: Array, trim: float) -> Pose:
    import py_goicp

    signal.setitimer(signal.ITIMER_PROF, GO_ICP_SECONDS)  # Ends the process, which counts as a refusal.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    solver, turns, shifts = py_goicp.GoICP(), py_goicp.ROTNODE(), py_goicp.TRANSNODE()
    turns.a = turns.b = turns.c = -np.pi
    shifts.x = shifts.y = shifts.z = -0.5
    turns.w, shifts.w = 2 * np.pi, 1.0
    solver.MSEThresh, solver.trimFraction, solver.doTrim = 0.001, trim, trim > 0
    model, data = ([py_goicp.POINT3D(*point) for point in cloud.tolist()] for cloud in (target, source))
    solver.loadModelAndData(len(model), model, len(data), data)
    solver.setDTSizeAndFactor(GO_ICP_NODES, 2.0)
    solver.setInitNodeRot(turns)
    solver.setInitNodeTrans(shifts)
    solver.BuildDT()
    solver.Register()
    return rigid(solver.optimalRotation(), solver.optimalTranslation())


class Peer(NamedTuple):
    package: str
    solve: Callable[..., Pose]
    grid: dict[str, tuple]


ICP_GRID = {"voxel": (*VOXELS, 0.004), "reach": (0.01, 0.05, 0.1)}  # 4 mm is added, as it suits these objects.
PEERS = {
    "icp-point": Peer("open3d", partial(icp, plane=False), ICP_GRID),
    "icp-plane": Peer("open3d", partial(icp, plane=True), ICP_GRID),
    "fgr": Peer("open3d", fgr, {"voxel": ICP_GRID["voxel"]}),
    "gmm": Peer("probreg", partial(in_unit_cube, gmm, 800), {"components": (50, 100)}),
    "jrmpc": Peer("jrmpc", partial(in_unit_cube, joint, 500), {"iterations": (100,)}),
    "go-icp": Peer("py_goicp", partial(in_unit_cube, go_icp, 4000), {"trim": (0.0, 0.01, 0.1)}),
    "kiss-matcher": Peer("kiss_matcher", kiss, {"voxel": (0.002, 0.003, 0.005, 0.01)}),
}
OURS = {
    "deeppro-unrefined": ("deeppro", None, False),
    "deeppro": ("deeppro",),
    "centroids": ("centroids",),
    "geometry": ("geometry",),
}


def answer(peer: Peer, setting: dict[str, Any], case: Case) -> Answer:
    try:
        T = np.array(peer.solve(case.source.points, case.target.points, **setting))
    except (RuntimeError, ValueError):
        return Answer(None)
    return Answer(T if np.isfinite(T).all() and abs(np.linalg.det(T) - 1) < 0.01 else None)


def tuned(peer: Peer, cases: list[Case]) -> dict[str, Any]:
    def merit(setting: dict[str, Any]) -> tuple[float, float]:
        summary = summarise(evaluate(cases, partial(answer, peer, setting)).scores)
        return summary["right"], -summary["median_add"]

    settings = [dict(zip(peer.grid, values, strict=True)) for values in itertools.product(*peer.grid.values())]
    return max(settings, key=merit) if len(settings) > 1 else settings[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("--render", action="store_true", help="render a BOP set's depth from its models")
    parser.add_argument("--pairs", type=int, default=80, help="taken evenly from the set")
    parser.add_argument("--tune", type=int, default=16)
    parser.add_argument("--with", dest="methods", nargs="+", choices=[*OURS, *PEERS], default=[*OURS, *PEERS])
    args = parser.parse_args()
    cases = list(read_cases(args.set, Selection(render=args.render)))
    cases = [cases[i] for i in scattered(len(cases), args.pairs)]
    for name in args.methods:
        if name in OURS:
            setting, method = {}, own_method(*OURS[name])
        elif find_spec(PEERS[name].package):
            setting = tuned(PEERS[name], cases[: args.tune])
            method = partial(answer, PEERS[name], setting)
        else:
            print(json.dumps({"method": name, "skipped": f"{PEERS[name].package} is not installed"}))
            continue
        print(json.dumps({"method": name, "setting": setting, **summarise(evaluate(cases, method).scores)}), flush=True)


if __name__ == "__main__":
    main()
