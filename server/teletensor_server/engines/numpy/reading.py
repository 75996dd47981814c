"""Primitives that spare a GPU's host some waits. Here there are none to spare."""

import numpy as np

from teletensor_server.engines.base import Array

__all__ = ["as_integers", "first_true", "may_hold", "zero_if"]


def as_integers(*arrays: Array) -> list[int]:
    """The values of 0-d arrays, for one wait."""
    return [*map(int, arrays)]


def may_hold(condition: Array) -> bool:
    """False only if it is known, without a wait, that no element is true."""
    return bool(condition.any())


def zero_if(x: Array, condition: Array) -> None:
    """In place, for a 0-d condition."""
    if condition:
        x[...] = 0


def first_true(x: Array, count: int) -> Array:
    """The positions of the true elements of a vector, of which there are `count`."""
    return np.flatnonzero(x)
