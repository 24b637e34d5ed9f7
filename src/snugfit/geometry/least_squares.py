"""Small normal equations, built and solved inside kernels as one array [A | b]."""

from snugfit.geometry.jit import inline
from snugfit.geometry.poses import Array


@inline
def add_row(system: Array, row: tuple[float, ...], weight: float) -> None:
    """Add one weighted equation, whose last entry is its right-hand side."""
    for j in range(len(row) - 1):
        for k in range(len(row)):
            system[j, k] += weight * row[j] * row[k]


@inline
def solve_in_place(system: Array) -> None:
    """Gauss-Jordan, for positive definite A. The last column becomes the solution."""
    for i in range(len(system)):
        pivot = system[i, i]
        for k in range(system.shape[1]):
            system[i, k] /= pivot
        for j in range(len(system)):
            factor = system[j, i] if j != i else 0.0
            for k in range(system.shape[1]):
                system[j, k] -= factor * system[i, k]
