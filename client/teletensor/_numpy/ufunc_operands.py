"""The operands of ufuncs and reductions: their dtypes, their masks, and where their results go."""

from collections.abc import Callable
from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core.tensor import Axes, Tensor
from teletensor._numpy.common import NeedsHost, deliver, device_of, tensor
from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.ops.reductions import SUM
from teletensor_protocol.ops.rules import reduced_axes, require_kind, same
from teletensor_protocol.spec import Shape


def ask_numpy(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call NumPy on dtypes or on tiny stand-ins, for its rules. What it refuses raises our classes of error."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **options)
    except TypeError as error:
        raise InvalidType(str(error)) from None
    except ValueError as error:
        raise InvalidArgument(str(error)) from None


def weak_or_tensors(*operands: Any) -> list[Any]:
    """Python numbers stay as they are, so that they give way to the dtypes of the others."""
    device = device_of(*operands)
    return [x if type(x) in (Tensor, int, float, complex) else xp.asarray(x, device=device) for x in operands]


def promoted(*operands: Any, kinds: str = "biuf", to: Callable[[DType], DType] = same) -> list[Tensor]:
    """Tensors of one dtype: what `to` makes of the common one, which must be of one of `kinds`."""
    given = weak_or_tensors(*operands)
    dtype = to(require_kind(xp.result_type(*given), kinds))
    return [tensor(x, dtype, beside=given) for x in given]


def axes_of(axis: Axes, x: Tensor) -> Shape:
    """The axes that a reduction takes, counted from zero."""
    return reduced_axes(SUM.canonical({"axis": axis})["axis"], x.ndim)


def mask_of(where: Any, beside: Any) -> Tensor:
    """`where=` as a tensor. Lists and numbers count by their truth, but an array must be bool already."""
    if isinstance(where, Tensor | np.ndarray) and where.dtype != dtypes.BOOL:
        raise InvalidType(f"where must be bool, not {where.dtype}")
    return tensor(where, xp.bool, beside=beside)


def single(out: Any) -> Any:
    """`out=` may be a tuple of one."""
    if type(out) is tuple and len(out) != 1:
        raise InvalidArgument(f"out must have one entry, not {len(out)}")
    return out[0] if type(out) is tuple else out


def store(result: Tensor, out: Tensor | None, where: Any = True, casting: str = "same_kind") -> Tensor:
    """Deliver an element-wise result, which broadcasts. Outside `where`, `out` stays, and a new tensor is zero."""
    if out is not None and type(out) is not Tensor:
        raise NeedsHost(f"out must be a tensor, not {type(out).__name__}")
    if out is not None and casting != "unsafe" and not dtypes.can_cast_same_kind(result.dtype, out.dtype):
        raise InvalidType(f"the result is {result.dtype}, which cannot be written to out of {out.dtype}")
    if where is not True:
        others = False if out is None else out
        result = xp.where(mask_of(where, result), result if out is None else tensor(result, out.dtype), others)
    if out is not None and result.shape != out.shape:
        result = xp.broadcast_to(result, out.shape)
    return deliver(result, out, casting="unsafe")
