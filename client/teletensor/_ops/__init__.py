"""The ops, each with its gradient rule. This is also the array namespace, which private modules import as `xp`."""

# One name a line would make this list of names ten screens long.
# ruff: noqa: I001
# fmt: off
from math import e, inf, nan, pi
from teletensor._ops.dtypes import (
    bfloat16, bool, complex128, complex64, float16, float32, float64, int16, int32, int64, int8, uint16, uint32,
    uint64, uint8,
)
from teletensor._ops.inspection import __array_namespace_info__, can_cast, finfo, iinfo, isdtype, result_type
from teletensor._ops.closeness import allclose, array_equal, isclose
from teletensor._ops.counting import bincount, histogram
from teletensor._ops.creation import (
    arange, asarray, empty, empty_like, eye, full, full_like, linspace, meshgrid, ones, ones_like, tril,
    triu, zeros, zeros_like,
)
from teletensor._ops.elem import elemwise
from teletensor._ops.elementwise.arithmetic import (
    abs, add, conj, copysign, divide, floor_divide, hypot, imag, multiply, negative, positive, pow, real, reciprocal,
    remainder, rsqrt, sign, sqrt, square, subtract,
)
from teletensor._ops.elementwise.logic import (
    bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor, equal, greater,
    greater_equal, isfinite, isinf, isnan, less, less_equal, logical_and, logical_not, logical_or, logical_xor,
    not_equal, signbit, where,
)
from teletensor._ops.elementwise.rounding import (
    ceil, clip, floor, maximum, minimum, nextafter, round, trunc,
)
from teletensor._ops.elementwise.transcendental import (
    acos, acosh, asin, asinh, atan, atan2, atanh, cos, cosh, exp, expm1, log, log1p, log2, log10, logaddexp, sin,
    sinh, tan, tanh,
)
from teletensor._ops.manipulation import (
    broadcast_arrays, broadcast_shapes, broadcast_to, concat, expand_dims, flip, matrix_transpose, moveaxis,
    permute_dims, repeat, reshape, roll, squeeze, stack, tile, unstack,
)
from teletensor._ops.products import dot, einsum, matmul, tensordot, vecdot
from teletensor._ops.ranks import median, quantile, top_k
from teletensor._ops.rearrangement import (
    concatenate, diag, dimshuffle, pad, param_pack_concat, param_pack_split, ravel, resize, split, swapaxes,
)
from teletensor._ops.reductions import all, any, argmax, argmin, count_nonzero, max, mean, min, prod, sum
from teletensor._ops.selection import dynamic_slice, dynamic_update_slice, take, take_along_axis
from teletensor._ops.sorting import (
    argsort, isin, nonzero, searchsorted, sort, unique_all, unique_counts, unique_inverse, unique_values,
)
from teletensor._ops.statistics import cumulative_prod, cumulative_sum, diff, std, var
from teletensor._ops.storage import add_update, ascontiguousarray, astype, copy, copy_data, scalar
from teletensor._ops.summaries import cumsum, moments, reduce

newaxis = None

__all__ = [
    "__array_namespace_info__", "abs", "acos", "acosh", "add", "add_update", "all", "allclose", "any", "arange",
    "argmax", "argmin", "argsort", "array_equal", "asarray", "ascontiguousarray", "asin", "asinh", "astype", "atan",
    "atan2", "atanh", "bfloat16", "bincount", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "bool", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast",
    "ceil", "clip", "complex64", "complex128", "concat", "concatenate", "conj", "copy", "copy_data", "copysign", "cos",
    "cosh", "count_nonzero", "cumsum", "cumulative_prod", "cumulative_sum", "diag", "diff", "dimshuffle", "divide",
    "dot", "dynamic_slice", "dynamic_update_slice", "e", "einsum", "elemwise", "empty", "empty_like", "equal", "exp",
    "expand_dims", "expm1", "eye", "finfo", "flip", "float16", "float32", "float64", "floor", "floor_divide", "full",
    "full_like", "greater", "greater_equal", "histogram", "hypot", "iinfo", "imag", "inf", "int8", "int16", "int32",
    "int64", "isclose", "isdtype", "isfinite", "isin", "isinf", "isnan", "less", "less_equal", "linspace", "log",
    "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "matmul",
    "matrix_transpose", "max", "maximum", "mean", "median", "meshgrid", "min", "minimum", "moments", "moveaxis",
    "multiply", "nan", "negative", "newaxis", "nextafter", "nonzero", "not_equal", "ones", "ones_like", "pad",
    "param_pack_concat", "param_pack_split", "permute_dims", "pi", "positive", "pow", "prod", "quantile", "ravel",
    "real", "reciprocal", "reduce", "remainder", "repeat", "reshape", "resize", "result_type", "roll", "round", "rsqrt",
    "scalar", "searchsorted", "sign", "signbit", "sin", "sinh", "sort", "split", "sqrt", "square", "squeeze", "stack",
    "std", "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile", "top_k",
    "tril", "triu", "trunc", "uint8", "uint16", "uint32", "uint64", "unique_all", "unique_counts", "unique_inverse",
    "unique_values", "unstack", "var", "vecdot", "where", "zeros", "zeros_like",
]
