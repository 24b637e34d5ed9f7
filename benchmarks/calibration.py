"""Hand-eye error at the table, on simulated poses with noise and one gross outlier, beside OpenCV's own solver."""

import argparse
import time

import cv2
import numpy as np

import snugfit
from snugfit.geometry.poses import invert, rigid
from snugfit.synthetic.hand_eye import error_at_table, exact_session, jolt


def park(tools, targets, mount):
    holders = tools if mount == "wrist" else [invert(T) for T in tools]
    pieces = [[T[part].copy() for T in poses] for poses in (holders, targets) for part in (np.s_[:3, :3], np.s_[:3, 3])]
    R, t = cv2.calibrateHandEye(*pieces, method=cv2.CALIB_HAND_EYE_PARK)
    return rigid(R, t.ravel())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50, help="calibrations for each row")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("mount  noise on  median mm  worst mm  stated mm  outlier named  false outliers  confident  Park mm  seconds")
    for mount in ("fixed", "wrist"):
        for noisy in ("target", "tool", "both"):
            rows = []
            for index in range(args.count):
                rng = np.random.default_rng([args.seed, index])
                session = exact_session(rng, mount)
                tools, targets = (
                    [T @ jolt(rng, 0.0005, 0.1) if noisy in (name, "both") else T for T in poses]
                    for name, poses in (("tool", session.T_base_tool), ("target", session.T_camera_target))
                )
                bad = int(rng.integers(len(targets)))
                targets[bad] = targets[bad] @ jolt(rng, 0.02, 5)
                start = time.process_time()
                result = snugfit.calibrate(tools, targets, mount)
                seconds = time.process_time() - start
                errors = [error_at_table(session, T) for T in (result.T_mount_camera, park(tools, targets, mount))]
                named = bad in result.outliers
                rows.append(
                    [
                        *errors,
                        result.uncertainty,
                        seconds,
                        named,
                        len(result.outliers) - named,
                        result.verdict == "confident",
                    ]
                )
            ours, theirs, stated, seconds, named, wrong, sure = np.transpose(rows)
            print(
                f"{mount:6} {noisy:9} {1000 * np.median(ours):9.2f} {1000 * ours.max():9.2f}"
                f" {1000 * np.median(stated):10.2f} {named.sum():14.0f} {wrong.sum():15.0f}"
                f" {sure.sum():10.0f} {1000 * np.median(theirs):8.1f} {np.median(seconds):8.2f}"
            )


if __name__ == "__main__":
    main()
