"""Special functions of real numbers. Integers give float64."""

from teletensor_protocol.attributes import Bool, Choice, Int, Ints
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops.reductions import reduction
from teletensor_protocol.ops.rules import elementwise, inexact_or_float64, require_kind
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Shape, Spec

_MAX_ORDER = 100

_real = elementwise("biuf", inexact_or_float64)


def _logsumexp(x: Spec, *, axis: Shape | None, keepdims: bool) -> Plan:
    dtype = inexact_or_float64(require_kind(x.dtype, "biuf"))
    return reduction(x, axis, keepdims, dtype, dtype)


def _polygamma(x: Spec, *, order: int) -> Plan:
    if not 1 <= order <= _MAX_ORDER:
        raise InvalidArgument(f"order must be from 1 to {_MAX_ORDER}, not {order}")
    return _real(x)


DIGAMMA = Op("digamma", _real)
ERF = Op("erf", _real)
ERFC = Op("erfc", _real)
ERFCINV = Op("erfcinv", _real)
ERFINV = Op("erfinv", _real)
IGAMMA = Op("igamma", _real, "a x")
IGAMMAC = Op("igammac", _real, "a x")
LBETA = Op("lbeta", _real, "x y")
LGAMMA = Op("lgamma", _real)
LOGSUMEXP = Op("logsumexp", _logsumexp, axis=Ints(None), keepdims=Bool(False))

POLYGAMMA = Op("_polygamma", _polygamma, order=Int())

_NAMES = ("erfcx", "i0", "i0e", "i1", "i1e", "j0", "j1", "k0", "k0e", "k1", "k1e", "log_ndtr", "ndtri", "y0", "y1")
SPECIAL = Op("_special", _real, name=Choice(*_NAMES))
"""SciPy's function of that name."""
