"""Primitives by which the host learns of values, which on a GPU means waiting for them."""

import torch

from teletensor_server.engines.base import Array

__all__ = ["as_integers", "first_true", "may_hold", "zero_if"]


def as_integers(*arrays: Array) -> list[int]:
    return [*map(int, arrays if arrays[0].is_cpu else torch.stack(arrays).tolist())]


def may_hold(condition: Array) -> bool:
    return not condition.is_cpu or bool(condition.any())


def zero_if(x: Array, condition: Array) -> None:
    if may_hold(condition):
        x.masked_fill_(condition, 0)


def first_true(x: Array, count: int) -> Array:
    return torch.nonzero_static(x, size=count, fill_value=0)[:, 0]
