"""The sizes of the network. The supplement's text gives only the first four, so the rest are our choice."""

from dataclasses import dataclass

Widths = tuple[int, ...]


@dataclass(frozen=True)
class Preset:
    points: int
    neighbours: int
    features: int
    jitter_deg: float  # Of the random rotation layer.
    edges: Widths  # The EdgeConv layers.
    dynamic: bool  # Each EdgeConv finds its neighbours among its own input features, rather than in space.
    joint: Widths  # Generator blocks that see only the two global features, and so run once for a cloud.
    gated: bool  # The global features scale the per-point ones as well as being added to them.
    generator: Widths
    transform: Widths  # Before pooling.
    head: Widths  # After it.
    passes: int  # In use. Each after the first sees the source moved by the answer so far.
    attends: tuple[str, ...] = ()  # Layers in which each point looks at all of its "own" cloud, or of the "other".
    compared: int = 0  # The width at which points attend and are matched with the other cloud's; 0 for no matching.


PRESETS = {
    "paper": Preset(
        points=512, neighbours=20, features=512, jitter_deg=5.0, edges=(64, 64, 128, 256), dynamic=True,
        joint=(), gated=False, generator=(512, 256, 128), transform=(64, 128, 512), head=(256, 128), passes=1,
    ),
    "small": Preset(
        points=128, neighbours=8, features=256, jitter_deg=5.0, edges=(32, 64), dynamic=False,
        joint=(384, 256), gated=True, generator=(96, 64), transform=(32, 96), head=(128, 128), passes=2,
    ),
    "attention": Preset(
        points=128, neighbours=10, features=96, jitter_deg=5.0, edges=(32, 64), dynamic=False,
        joint=(192, 128), gated=True, generator=(64, 48), transform=(32, 64), head=(96, 96), passes=3,
        attends=("own", "other", "own", "other"), compared=64,
    ),
}  # fmt: skip
