"""The package's namespace: NumPy's functions, composed from the ops, and those ops that need no wrapping."""

# One name a line would make these lists of names ten screens long.
# ruff: noqa: F401, F403, I001
# fmt: off
from teletensor import _ops
from teletensor._numpy import (
    bits, calculus, callbacks, convolving, creation, elementwise, grids, histograms, host_io, inspection, joining,
    matrices, nan_functions, padding, polynomials, products, quantiles, ranges, reductions, selection, sets, shapes,
    sorting, statistics, ufuncs,
)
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
from teletensor._ops import (
    __array_namespace_info__, add_update, bfloat16, bool, broadcast_shapes, complex64, complex128, copy_data,
    dimshuffle, dynamic_slice, dynamic_update_slice, e, elemwise, finfo, float16, float32, float64, iinfo, inf, int8,
    int16, int32, int64, isdtype, matrix_transpose, moments, nan, newaxis, param_pack_concat, param_pack_split, pi,
    reduce, result_type, rsqrt, scalar, top_k, uint8, uint16, uint32, uint64, unique_all, unique_counts, unique_inverse,
    unique_values, unstack,
)

_FAMILIES = (
    _ops, bits, calculus, callbacks, convolving, creation, elementwise, grids, histograms, host_io, inspection, joining,
    matrices, nan_functions, padding, polynomials, products, quantiles, ranges, reductions, selection, sets, shapes,
    sorting, statistics, ufuncs,
)
__all__ = sorted({name for family in _FAMILIES for name in family.__all__})
