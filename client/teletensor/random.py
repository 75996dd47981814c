"""Random numbers, drawn on the server from the session's own generator."""

from teletensor._ops.random import bernoulli, get_state, integers, normal, permutation, seed, set_state, uniform

__all__ = ["bernoulli", "get_state", "integers", "normal", "permutation", "seed", "set_state", "uniform"]
