"""NumPy has no fused kernels for sequences."""

from teletensor_server.engines.base import Array

__all__ = ["has_flash_attention"]


def has_flash_attention(query: Array, key: Array, value: Array, scale: float) -> bool:
    return False
