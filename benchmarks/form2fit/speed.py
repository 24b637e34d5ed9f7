"""How long Form2Fit takes to choose one action on a 360x464 heightmap of a board and its loose parts.

With --plain, also by 23 full-size PyTorch passes, and whether both ways choose the same action.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from rendered import fixed_episode

from snugfit.form2fit.images import pixels_of, warp
from snugfit.form2fit.inference import as_input, load_networks
from snugfit.form2fit.planner import best_action, candidates, choose_action
from snugfit.form2fit.presets import NETWORKS, STRIDE
from snugfit.geometry.poses import apply, planar

SHAPE, HALF = (360, 464), (232, 360)


def full_size(sight):
    top, left = ((wanted - side) // 2 for wanted, side in zip(SHAPE, sight.kit.shape, strict=True))

    def padded(array):
        whole = np.zeros(SHAPE + array.shape[2:], array.dtype)
        whole[top : top + len(array), left : left + array.shape[1]] = array
        return whole

    return replace(sight, image=padded(sight.image), standing=padded(sight.standing), kit=padded(sight.kit))


def plainly(networks, sight, preset):
    """Each pass sees a whole half of the heightmap, with its kit or its parts in the middle."""
    import torch

    from snugfit.form2fit.network import Describer

    def shown(of_kit, angle=0.0):
        pixels = apply(turn := planar(0, 0, angle), pixels_of(sight.mask(of_kit)))
        T = planar(*np.rint((HALF - pixels.min(0) - pixels.max(0)) / 2 / STRIDE) * STRIDE, 0) @ turn
        return torch.from_numpy(as_input(warp(sight.cut(of_kit), T, HALF))), T

    def found(name, of_kit):
        image, T = shown(of_kit)
        heat = warp(networks[name](image).sigmoid()[0, 0].numpy(), np.linalg.inv(T), SHAPE[::-1])
        return candidates(heat, sight.mask(of_kit))

    def described(of_kit, pixels, angle=0.0):
        image, T = shown(of_kit, angle)
        return Describer(networks["matching"])(image, torch.from_numpy(apply(T, pixels)).float()[None])[0].numpy()

    with torch.no_grad():
        picks, places = found("suction", False), found("place", True)
        turned = np.stack([described(True, places, step * preset.turn) for step in range(preset.rotations)])
        return best_action(picks, described(False, picks), places, turned)


def timed(work, *arguments, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work(*arguments)
        seconds.append(time.perf_counter() - start)
    return result, 1000 * float(np.median(seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="instead of the shipped one")
    parser.add_argument("--plain", action="store_true")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    fast = load_networks(args.model)
    for example in fixed_episode(0, "board", [fast.preset], 0)[0].examples[1::2]:
        sight = full_size(example.sight)
        picks = candidates(fast.heat("suction", sight, False), sight.loose)
        places = candidates(fast.heat("place", sight, True), sight.kit)
        of_picks, of_places = fast.describe(sight, False, picks)[0], fast.describe(sight, True, places)
        action, whole = timed(choose_action, fast, sight, repeats=args.repeats)
        print(
            f"{len(example.removed)} loose parts, {len(picks)} picks, {len(places)} places: one action {whole:.0f} ms"
        )
        for sampling in (None, 100, 30, 10):
            some = [np.linspace(0, len(each) - 1, sampling or len(each)).astype(int) for each in (picks, places)]
            chosen = picks[some[0]], of_picks[some[0]], places[some[1]], of_places[:, some[1]]
            print(
                f"  the planner alone, sampling {sampling or 'all'}: {timed(best_action, *chosen, repeats=9)[1]:.1f} ms"
            )
        if args.plain:
            from snugfit.form2fit.inference import SHIPPED
            from snugfit.form2fit.trainer import read_network

            slow = {name: read_network(name, args.model or SHIPPED).eval() for name in NETWORKS}
            other, plain = timed(plainly, slow, sight, fast.preset, repeats=1)
            same = np.allclose(action.T_seat_part, other.T_seat_part) and np.array_equal(action.pick, other.pick)
            print(f"  23 plain passes: {plain:.0f} ms, {plain / whole:.1f} times as long; the same action: {same}")
