"""Views with overlapping elements."""

from teletensor._numpy.stride_tricks import *  # noqa: F403
from teletensor._numpy.stride_tricks import __all__ as __all__
