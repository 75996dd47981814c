"""NumPy's functions, composed from the ops. With those ops that it does not wrap, this is the package's namespace."""

# ruff: noqa: F403
from teletensor import _ops
from teletensor._numpy import (
    bits,
    calculus,
    callbacks,
    convolving,
    creation,
    elementwise,
    grids,
    histograms,
    host_io,
    inspection,
    joining,
    matrices,
    nan_functions,
    padding,
    polynomials,
    products,
    quantiles,
    ranges,
    reductions,
    selection,
    sets,
    shapes,
    sorting,
    statistics,
    ufuncs,
)

from teletensor._ops import *  # isort: skip
from teletensor._numpy.bits import *
from teletensor._numpy.calculus import *
from teletensor._numpy.callbacks import *
from teletensor._numpy.convolving import *
from teletensor._numpy.creation import *
from teletensor._numpy.elementwise import *
from teletensor._numpy.grids import *
from teletensor._numpy.histograms import *
from teletensor._numpy.host_io import *
from teletensor._numpy.inspection import *
from teletensor._numpy.joining import *
from teletensor._numpy.matrices import *
from teletensor._numpy.nan_functions import *
from teletensor._numpy.padding import *
from teletensor._numpy.polynomials import *
from teletensor._numpy.products import *
from teletensor._numpy.quantiles import *
from teletensor._numpy.ranges import *
from teletensor._numpy.reductions import *
from teletensor._numpy.selection import *
from teletensor._numpy.sets import *
from teletensor._numpy.shapes import *
from teletensor._numpy.sorting import *
from teletensor._numpy.statistics import *
from teletensor._numpy.ufuncs import *

__all__ = sorted(
    {
        name
        for module in (
            _ops,
            ufuncs,
            elementwise,
            reductions,
            nan_functions,
            quantiles,
            statistics,
            creation,
            ranges,
            matrices,
            host_io,
            bits,
            grids,
            shapes,
            joining,
            padding,
            selection,
            inspection,
            callbacks,
            sorting,
            sets,
            histograms,
            calculus,
            convolving,
            polynomials,
            products,
        )
        for name in module.__all__
    }
)
