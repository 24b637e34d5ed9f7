"""A plan's time beside the OpenCV script's, on each of the judge's scenes, from images in memory."""

import argparse
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("judge", type=Path, help="the folder with kit_score.py")
    parser.add_argument("scenes", type=Path, help="a folder that kit_scenes.py wrote")
    parser.add_argument("--only", default="*", help="a pattern for scene folders")
    args = parser.parse_args()
    sys.path.append(str(args.judge))
    import kit_score
    import kit_template_matching

    times = defaultdict(lambda: defaultdict(list))
    planners = {"snugfit": kit_score.snugfit_planner("auto"), "opencv": kit_template_matching.prepare}
    for name, prepare in planners.items():  # Not in turn: BLAS's threads spin for a while after the script's products.
        for index, folder in enumerate(sorted(args.scenes.glob(args.only))):
            try:
                plan = prepare(folder, None)
            except ValueError:  # A kit that could not be taught has no plan to time.
                continue
            for _ in range(2 if index == 0 else 1):  # The first call loads the kernels.
                start = time.perf_counter()
                plan()
            times[folder.name.rsplit("-", 1)[0]][name].append(1000 * (time.perf_counter() - start))
    for family, each in times.items():
        ours, theirs = (np.median(each[name]) for name in ("snugfit", "opencv"))
        print(f"{family:22} {ours:6.1f} ms, OpenCV {theirs:6.1f} ms: {theirs / ours:4.1f} times faster")


if __name__ == "__main__":
    main()
