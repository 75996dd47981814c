"""The Array API standard's `fft` extension. Half precision is transformed in single, and integers in double."""

from teletensor._numpy.fft import *  # noqa: F403
from teletensor._numpy.fft import __all__ as __all__
