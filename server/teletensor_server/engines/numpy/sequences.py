"""NumPy has no fused kernels for sequences."""

from typing import Any

__all__ = ["fused_attention", "fused_attention_gradient"]


def fused_attention(*call: Any) -> None:
    """The result and each row's log-sum-exp, or None if the engine has no kernel for the call."""


def fused_attention_gradient(*call: Any) -> None:
    """The gradients of the query, the key, the value and perhaps the mask; or None likewise."""
