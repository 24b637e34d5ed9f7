"""Three-vectors as tuples, which kernels keep in registers."""

import numpy as np

from snugfit.geometry.jit import inline
from snugfit.geometry.poses import Array

Vector = tuple[float, float, float]


@inline
def row3(array: Array, i: int) -> Vector:
    return array[i, 0], array[i, 1], array[i, 2]


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def plus(a: Vector, b: Vector, times: float) -> Vector:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@inline
def unit(a: Vector) -> Vector:
    return plus((0.0, 0.0, 0.0), a, 1 / np.sqrt(dot(a, a) + 1e-300))


@inline
def turned(T: Array, v: Vector) -> Vector:
    return dot(row3(T, 0), v), dot(row3(T, 1), v), dot(row3(T, 2), v)


@inline
def moved(T: Array, v: Vector) -> Vector:
    return plus(turned(T, v), (T[0, 3], T[1, 3], T[2, 3]), 1.0)


@inline
def turn_by(T: Array, angles: Vector, about: Vector) -> None:
    """Follow T, in place, with a small turn about a point. Cayley's form is a rotation for any step."""
    half = plus((0.0, 0.0, 0.0), angles, 0.5)
    for c in range(4):
        v = T[0, c], T[1, c], T[2, c]
        swing = cross(half, plus(v, about, -1.0 if c == 3 else 0.0))
        T[0, c], T[1, c], T[2, c] = plus(v, plus(swing, cross(half, swing), 1.0), 2 / (1 + dot(half, half)))
