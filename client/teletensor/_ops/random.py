"""Random numbers, drawn on the server. Parameters may be tensors, and give their shape if `shape` is `()`."""

from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from teletensor._core.dispatch import apply
from teletensor._core.session import resolve_device
from teletensor._core.tensor import DeviceLike, Operand, Tensor
from teletensor._ops.creation import ShapeLike, asarray
from teletensor._ops.gradients import gradient
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import Error, InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops import random as ops


def seed(n: int | Tensor) -> None:
    """Restart the current session's generators, so that what follows repeats on the same kind of device."""
    if type(n) is int:
        ops.check_seed(n)
    apply(ops.SEED, n)


def get_state(device: DeviceLike = None) -> Tensor:
    """The state of the session's generator on a device, as a uint8 tensor that can be saved. It does not wait."""
    return apply(ops.GET_STATE, device=device)


def set_state(state: Operand, /, device: DeviceLike = None) -> None:
    """Go on from what `get_state` gave, in any session, on the same kind of device."""
    apply(ops.SET_STATE, asarray(state, device=resolve_device(device)))


def uniform(
    low: Operand = 0,
    high: Operand = 1,
    shape: ShapeLike = (),
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    out: Tensor | None = None,
) -> Tensor:
    """Floats spread evenly from `low` up to, but never at, `high`; float64 by default."""
    _check_numbers(ops.UNIFORM, ops.check_uniform, low, high)
    return apply(ops.UNIFORM, low, high, device=device, out=out, **_layout(ops.UNIFORM, shape, dtype, out))


@gradient(ops.UNIFORM, keeps="low high result")
def _uniform_gradient(g: Tensor, out: Tensor, low: Any, high: Any, **_: Any) -> Any:
    by_high = g * ((out - low) / (high - low))
    return lambda: g - by_high, by_high


def normal(
    mean: Operand = 0,
    std: Operand = 1,
    shape: ShapeLike = (),
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    out: Tensor | None = None,
) -> Tensor:
    """Floats from a normal distribution; float64 by default."""
    _check_numbers(ops.NORMAL, ops.check_normal, mean, std)
    return apply(ops.NORMAL, mean, std, device=device, out=out, **_layout(ops.NORMAL, shape, dtype, out))


@gradient(ops.NORMAL, keeps={"std": "mean std result"})
def _normal_gradient(g: Tensor, out: Tensor, mean: Any, std: Any, **_: Any) -> Any:
    return g, lambda: g * ((out - mean) / std)


def bernoulli(
    p: Operand,
    shape: ShapeLike = (),
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    out: Tensor | None = None,
) -> Tensor:
    """Ones with probability `p`, and else zeros; float64 by default."""
    _check_numbers(ops.BERNOULLI, ops.check_bernoulli, p)
    return apply(ops.BERNOULLI, p, device=device, out=out, **_layout(ops.BERNOULLI, shape, dtype, out))


def integers(
    low: int | Tensor,
    high: int | Tensor,
    shape: ShapeLike = (),
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    out: Tensor | None = None,
) -> Tensor:
    """Integers from `low` to `high - 1`, all equally likely; int64 by default. Each bound is one number."""
    layout = _layout(ops.INTEGERS, shape, dtype, out)
    _check_numbers(ops.INTEGERS, ops.check_integers, low, high, dtype=layout["dtype"])
    return apply(ops.INTEGERS, low, high, device=device, out=out, **layout)


def permutation(n: int, *, device: DeviceLike = None) -> Tensor:
    """The integers from 0 to `n - 1` in a random order."""
    return apply(ops.PERMUTATION, n=n, device=device)


def _check_numbers(op: Op, check: Callable[..., None], *parameters: Any, **settings: DType) -> None:
    """Refuse bad numbers on the calling line. Only the server can see a tensor's values."""
    if all(type(parameter) in (int, float) for parameter in parameters):
        try:
            check(*parameters, **settings)
        except Error as error:
            raise op.blame(error) from None


def _layout(op: Op, shape: ShapeLike, dtype: DTypeLike | None, out: Tensor | None) -> dict[str, Any]:
    """The shape and the dtype to draw in, which are those of `out` if there is one."""
    layout = op.canonical({"shape": shape} if dtype is None else {"shape": shape, "dtype": dtype})
    if not isinstance(out, Tensor):
        return layout
    if layout["shape"] not in ((), out.shape):
        raise InvalidArgument(f"{op.name}: shape is {layout['shape']}, but out has shape {out.shape}")
    return {"shape": out.shape, "dtype": out.dtype if dtype is None else layout["dtype"]}
