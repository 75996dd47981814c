"""NumPy's numeric ufuncs, under each of their names."""

import teletensor._ops as xp
from teletensor._numpy import ufunc_formulas as formulas
from teletensor._numpy.ufunc_class import ufunc

# fmt: off
__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_count",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "conj",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "deg2rad",
    "degrees",
    "divide",
    "divmod",
    "equal",
    "exp",
    "exp2",
    "expm1",
    "fabs",
    "float_power",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "frexp",
    "gcd",
    "greater",
    "greater_equal",
    "heaviside",
    "hypot",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "lcm",
    "ldexp",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logaddexp2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "matvec",
    "maximum",
    "minimum",
    "mod",
    "modf",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "power",
    "rad2deg",
    "radians",
    "reciprocal",
    "remainder",
    "right_shift",
    "rint",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "spacing",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
    "ufunc",
    "vecdot",
    "vecmat",
]
# fmt: on

absolute = abs = ufunc("absolute", xp.abs)
add = ufunc("add", xp.add)
arccos = acos = ufunc("arccos", xp.acos)
arccosh = acosh = ufunc("arccosh", xp.acosh)
arcsin = asin = ufunc("arcsin", xp.asin)
arcsinh = asinh = ufunc("arcsinh", xp.asinh)
arctan = atan = ufunc("arctan", xp.atan)
arctan2 = atan2 = ufunc("arctan2", xp.atan2)
arctanh = atanh = ufunc("arctanh", xp.atanh)
bitwise_and = ufunc("bitwise_and", xp.bitwise_and)
bitwise_count = ufunc("bitwise_count", formulas.bitwise_count)
bitwise_or = ufunc("bitwise_or", xp.bitwise_or)
bitwise_xor = ufunc("bitwise_xor", xp.bitwise_xor)
cbrt = ufunc("cbrt", formulas.cbrt)
ceil = ufunc("ceil", xp.ceil)
conjugate = conj = ufunc("conjugate", xp.conj)
copysign = ufunc("copysign", xp.copysign)
cos = ufunc("cos", xp.cos)
cosh = ufunc("cosh", xp.cosh)
deg2rad = ufunc("deg2rad", formulas.radians)
degrees = ufunc("degrees", formulas.degrees)
divide = true_divide = ufunc("divide", xp.divide)
divmod = ufunc("divmod", formulas.divmod)
equal = ufunc("equal", xp.equal)
exp = ufunc("exp", xp.exp)
exp2 = ufunc("exp2", formulas.exp2)
expm1 = ufunc("expm1", xp.expm1)
fabs = ufunc("fabs", formulas.fabs)
float_power = ufunc("float_power", formulas.float_power)
floor = ufunc("floor", xp.floor)
floor_divide = ufunc("floor_divide", xp.floor_divide)
fmax = ufunc("fmax", formulas.fmax)
fmin = ufunc("fmin", formulas.fmin)
fmod = ufunc("fmod", formulas.fmod)
frexp = ufunc("frexp", formulas.frexp)
gcd = ufunc("gcd", formulas.gcd)
greater = ufunc("greater", xp.greater)
greater_equal = ufunc("greater_equal", xp.greater_equal)
heaviside = ufunc("heaviside", formulas.heaviside)
hypot = ufunc("hypot", xp.hypot)
invert = bitwise_invert = bitwise_not = ufunc("invert", xp.bitwise_invert)
isfinite = ufunc("isfinite", xp.isfinite)
isinf = ufunc("isinf", xp.isinf)
isnan = ufunc("isnan", xp.isnan)
lcm = ufunc("lcm", formulas.lcm)
ldexp = ufunc("ldexp", formulas.ldexp)
left_shift = bitwise_left_shift = ufunc("left_shift", xp.bitwise_left_shift)
less = ufunc("less", xp.less)
less_equal = ufunc("less_equal", xp.less_equal)
log = ufunc("log", xp.log)
log10 = ufunc("log10", xp.log10)
log1p = ufunc("log1p", xp.log1p)
log2 = ufunc("log2", xp.log2)
logaddexp = ufunc("logaddexp", xp.logaddexp)
logaddexp2 = ufunc("logaddexp2", formulas.logaddexp2)
logical_and = ufunc("logical_and", xp.logical_and)
logical_not = ufunc("logical_not", xp.logical_not)
logical_or = ufunc("logical_or", xp.logical_or)
logical_xor = ufunc("logical_xor", xp.logical_xor)
matmul = ufunc("matmul", xp.matmul)
matvec = ufunc("matvec", formulas.matvec)
maximum = ufunc("maximum", xp.maximum)
minimum = ufunc("minimum", xp.minimum)
modf = ufunc("modf", formulas.modf)
multiply = ufunc("multiply", xp.multiply)
negative = ufunc("negative", xp.negative)
nextafter = ufunc("nextafter", xp.nextafter)
not_equal = ufunc("not_equal", xp.not_equal)
positive = ufunc("positive", xp.positive)
power = pow = ufunc("power", xp.pow)
rad2deg = ufunc("rad2deg", formulas.degrees)
radians = ufunc("radians", formulas.radians)
reciprocal = ufunc("reciprocal", xp.reciprocal)
remainder = mod = ufunc("remainder", xp.remainder)
right_shift = bitwise_right_shift = ufunc("right_shift", xp.bitwise_right_shift)
rint = ufunc("rint", formulas.rint)
sign = ufunc("sign", xp.sign)
signbit = ufunc("signbit", xp.signbit)
sin = ufunc("sin", xp.sin)
sinh = ufunc("sinh", xp.sinh)
spacing = ufunc("spacing", formulas.spacing)
sqrt = ufunc("sqrt", xp.sqrt)
square = ufunc("square", xp.square)
subtract = ufunc("subtract", xp.subtract)
tan = ufunc("tan", xp.tan)
tanh = ufunc("tanh", xp.tanh)
trunc = ufunc("trunc", xp.trunc)
vecdot = ufunc("vecdot", formulas.vecdot)
vecmat = ufunc("vecmat", formulas.vecmat)
