"""Registration beside its peers on the judge's pair sets: a table, a plot of misses against time, and ICP alone.

Each peer runs at the voxel size that is best for each set, which only the true poses can tell.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import snugfit
from snugfit.geometry.poses import apply, rigid

BEST_PEERS = {
    "kinect-bunny": "open3d-ransac@70",
    "laser-dragon": "open3d-ransac@100",
    "linemod-rendered": "open3d-ransac@50",
    "linemod-loose-masks": "open3d-ransac@70",
    "rooms": "kiss-matcher@70",
}


def compare(folder: Path, others: list[str], plot: Path | None) -> None:
    from pair_score import method_named, score

    print(
        "| set | method | missed | confident, right | confident, wrong | median ADD | median ms |\n" + "|---" * 7 + "|"
    )
    points: dict[str, list[tuple[float, float]]] = {}
    for name, peer in BEST_PEERS.items():
        points[name] = []
        for method in ("snugfit", peer, *others):
            row = score(folder / f"{name}.npz", method_named(method))
            missed, ours = row["pairs"] - row["right"], method.startswith("snugfit")
            sure = f"{row['confident_and_right']} | {row['unsafe']}" if ours else " | "
            figures = f"{row['median_add_percent']}% | {row['median_ms']}"
            print(f"| {name} | {method} | {missed} of {row['pairs']} | {sure} | {figures} |")
            points[name].append((row["median_ms"], 100 * missed / row["pairs"]))
    if plot:
        draw(points, plot)


def draw(points: dict[str, list[tuple[float, float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 3.6), 110, layout="constrained")
    axes = figure.subplots()
    for name, (ours, peer, *_) in points.items():
        (line,) = axes.plot(*zip(ours, peer, strict=True), ":", linewidth=1)
        axes.plot(*ours, "o", color=line.get_color(), label=name, clip_on=False)
        axes.plot(*peer, "s", color=line.get_color(), markerfacecolor="white", clip_on=False)
    axes.set(xscale="log", xlabel="median time for a pair (ms)", ylabel="pairs missed (%)", ylim=(0, None))
    axes.set_title("snugfit (dots) and each set's best peer (squares)", fontsize=11)
    axes.set_xticks(ticks := [10, 20, 50, 100, 200, 500], map(str, ticks))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, fontsize=9)
    figure.savefig(path)


def compare_icp(folder: Path) -> None:
    """From the true pose, turned by 5 degrees and shifted by 2% of the diagonal, on pairs that overlap by half."""
    from pair_peers import polish
    from pair_score import diagonal

    print("| set | method | right | median ADD | median ms |\n" + "|---" * 5 + "|")
    for name, peer in BEST_PEERS.items():
        data, rng, cases = dict(np.load(folder / f"{name}.npz")), np.random.default_rng(0), []
        eye, chosen = np.zeros(3) if data["sensor_at_origin"] else None, data["overlap"] >= 0.5
        for (i, j), truth in zip(data["pairs"][chosen], data["T_target_source"][chosen], strict=True):
            source, target = data[f"view{i}"].astype(float), data[f"view{j}"].astype(float)
            size, centre, (axis, way) = diagonal(source), source.mean(0), Rotation.random(2, rng).apply([0, 0, 1])
            turn = Rotation.from_rotvec(np.radians(5) * axis).as_matrix()
            cases.append((source, target, size, truth, truth @ rigid(turn, centre - turn @ centre + 0.02 * size * way)))
        for method in ("snugfit icp", "small_gicp"):  # Not in turn: OpenMP's threads spin for a while after each call.
            errors, seconds = [], []
            for source, target, size, truth, start in cases:
                began = time.perf_counter()
                if method == "small_gicp":
                    T = polish(source, target, start, size / float(peer.split("@")[1]))
                else:
                    scans = snugfit.Scan(source, eye), snugfit.Scan(target, eye)
                    T = snugfit.register(*scans, "icp", start).T_target_source
                seconds.append(time.perf_counter() - began)
                errors.append(np.linalg.norm(apply(T, source) - apply(truth, source), axis=1).mean() / size)
            right = f"{np.sum(np.array(errors) < 0.03)} of {len(errors)}"
            print(f"| {name} | {method} | {right} | {np.median(errors):.3%} | {1000 * np.median(seconds):.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("judge", type=Path, help="the folder with pair_score.py")
    parser.add_argument("pairs", type=Path, help="the folder with the sets")
    parser.add_argument("--also", nargs="+", default=[], help="more methods, as pair_score.py names them")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--icp", action="store_true", help="compare local refinement instead")
    args = parser.parse_args()
    sys.path.append(str(args.judge))
    compare_icp(args.pairs) if args.icp else compare(args.pairs, args.also, args.plot)


if __name__ == "__main__":
    main()
