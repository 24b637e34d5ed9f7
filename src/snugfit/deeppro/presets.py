"""The sizes of the network. Figure 1 of the supplement has no widths, so all but the first four are our choice."""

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


PRESETS = {
    "paper": Preset(
        512, 20, 512, 5.0, (64, 64, 128, 256), True, (), False, (512, 256, 128), (64, 128, 512), (256, 128)
    ),
    "small": Preset(256, 10, 320, 5.0, (32, 64, 96), False, (512, 512, 384), True, (96, 64), (32, 96), (128, 128)),
}
