"""The supplement's two ways to train, and one for a CPU. Epochs are shares of the run, which so keeps its shape."""

from dataclasses import dataclass

WEIGHT_DECAY, BETAS, EPSILON = 0.01, (0.9, 0.999), 1e-8
BATCH = 64  # For each process.


@dataclass(frozen=True)
class Recipe:
    optimiser: str
    rate: float
    epochs: int
    halvings: tuple[float, ...]  # The epochs at which the rate halves.
    warm_up: int = 0  # Epochs over which the rate rises to the number of processes times its own; 0 for no scaling.

    def scale(self, share_done: float, processes: int) -> float:
        """What multiplies `rate` this far into the run."""
        epoch = share_done * self.epochs
        scaled = 1 + (processes - 1) * min(epoch / self.warm_up, 1) if self.warm_up else 1
        return scaled * 0.5 ** sum(epoch >= halving for halving in self.halvings)


RECIPES = {
    "linemod": Recipe("adamw", 1e-3, 4000, (1500, 2000, 2500, 3000, 3500)),
    "large": Recipe("lamb", 4e-6, 1000, (200, 400, 600, 800), warm_up=5),
    "brief": Recipe("soap", 3e-3, 10, (4, 5.5, 6.7, 7.7, 8.5, 9.1, 9.6)),
}
