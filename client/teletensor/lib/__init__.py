"""NumPy's `lib`, as far as it computes."""

from teletensor.lib import stride_tricks

__all__ = ["stride_tricks"]
