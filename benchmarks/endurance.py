"""Resident memory over many plans, checks and registrations in one process."""

import argparse
from pathlib import Path

from scenes import kit_frame, lump_view

import snugfit


def resident_mb() -> float:
    return (
        next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if "VmRSS" in line)
        / 1024
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2000, help="each is a plan and a registration")
    rounds = parser.parse_args().rounds
    frames, views = [kit_frame(5, seed=seed) for seed in range(7)], [lump_view(10_000, 20 * i) for i in range(5)]
    recipe = snugfit.teach([kit_frame(5, left, loose=False) for left in range(5, -1, -1)])
    for done in range(1, rounds + 1):
        given = frames[done % len(frames)]
        frame = snugfit.Frame(given.depth, given.camera, given.intensity)
        snugfit.plan(frame, recipe if done % 10 == 0 else None, "form2fit" if done % 100 == 1 else "auto")
        snugfit.register(views[done % 4], views[done % 4 + 1], "deeppro" if done % 20 == 1 else "auto")
        if done % 20 == 0:
            snugfit.check(frame, recipe)
        if done % max(rounds // 10, 1) == 0:
            print(f"{done:6} rounds {resident_mb():7.1f} MB", flush=True)


if __name__ == "__main__":
    main()
