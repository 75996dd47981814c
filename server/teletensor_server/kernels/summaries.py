"""Kernels for reductions as other frameworks offer them."""

from teletensor_protocol import dtypes
from teletensor_protocol.ops import summaries as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel


@kernel(ops.REDUCE, scratch=lambda x, *, result: 2 * x.size * dtypes.widened(result.dtype).itemsize)
def sum_of_squares(xp: Namespace, x: Array, *, axis: Shape, keepdims: bool, result: Spec) -> Array:
    """The other modes are ops of their own."""
    x = xp.astype(x, dtypes.widened(result.dtype))
    return xp.sum(x * x, axis=axis, keepdims=keepdims)


def _moments_scratch(x: Spec, *, result: Spec) -> int:
    return (x.size + 5 * result.size) * x.dtype.itemsize


@kernel(ops.MOMENTS, scratch=_moments_scratch)
def moments(xp: Namespace, x: Array, *, axis: Shape, result: Spec) -> tuple[Array, Array]:
    # The rounding error of a first mean can exceed the spread. What is left of the values shows that error.
    rough = xp.mean(x, axis=axis, keepdims=True)
    rest = x - rough
    error = xp.mean(rest, axis=axis, keepdims=True)
    rest -= error
    rest *= rest
    variance = xp.mean(rest, axis=axis, keepdims=True)
    # Where it is the spread that dwarfs the mean, the subtraction has lost more than the first mean did.
    mean = xp.where(variance <= rough * rough, rough + error, rough)
    return mean.reshape(result.shape), variance.reshape(result.shape)
