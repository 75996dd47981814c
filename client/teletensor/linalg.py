"""The Array API standard's `linalg` extension, and inverses and determinants of positive-definite matrices.

Matrices lie in the last two axes, and the others are batches. Integers and bools count as float64 wherever a result
needs fractions. A function that can fail waits for the server, so that `except LinAlgError` works around it.
"""

from teletensor._numpy.linalg import *  # noqa: F403
from teletensor._numpy.linalg import __all__ as __all__
