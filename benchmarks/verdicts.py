"""How often confident steps fail, on generated shop-floor kits under cameras drawn from wide ranges.

python benchmarks/verdicts.py [--scenes 200] [--seed 0]
"""

import argparse
from collections import Counter, defaultdict

import snugfit
from snugfit.synthetic.cameras import CAMERA_KINDS
from snugfit.synthetic.shop import try_plan

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scenes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    counts = defaultdict(Counter)
    for index in range(args.scenes):
        kind = CAMERA_KINDS[index % len(CAMERA_KINDS)]
        counts[kind].update(try_plan(snugfit.plan, kind, [args.seed, index]))
    for kind, own in counts.items():
        parts, seated = own.total(), own.pop("seated", 0)
        own.pop("left", 0)
        print(f"{kind:9} seated {seated}/{parts}, wrong: {dict(own)}")
