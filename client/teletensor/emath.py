"""NumPy's `emath`: functions that turn complex where a real result does not exist. Each waits once, to find out."""

from teletensor._numpy.emath import *  # noqa: F403
from teletensor._numpy.emath import __all__ as __all__
