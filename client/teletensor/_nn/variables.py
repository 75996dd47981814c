"""Variables: a session's tensors by name, made at their first use."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core import tracing
from teletensor._core.session import Session, current_session
from teletensor._core.tensor import Tensor
from teletensor._ops import random
from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Ints
from teletensor_protocol.errors import InvalidArgument, InvalidType, NotFound, quote


class Variable(NamedTuple):
    tensor: Tensor
    regularizer: Callable[[Tensor], Any] | None
    trainable: bool
    persistent: bool


def get_variable(
    name: str,
    shape: int | Sequence[int] | None = None,
    dtype: DTypeLike = dtypes.FLOAT32,
    initializer: Any = None,
    regularizer: Callable[[Tensor], Any] | None = None,
    trainable: bool = True,
    persistent: bool = False,
) -> Tensor:
    """The current session's variable `name`, made if it is absent. One that exists must match `shape` and `dtype`.

    Making one needs `shape`. `initializer` is a value or `f(shape, dtype)`; by default Glorot uniform for floats
    and zeros otherwise. `regularizer(variable)` gives a penalty for `regularization_loss`. With `persistent` the
    variable is the named tensor `name` on the server; of several sessions that make it at once, one wins.
    """
    if not isinstance(name, str):
        raise InvalidType(f"get_variable: a name is a string, not {quote(name)}")
    session, wanted = current_session(), dtypes.canonical(dtype)
    lengths = Ints(None).canonical("shape", shape)
    variables: dict[str, Variable] = session._variables
    variable = variables.get(name)
    if variable is None:
        # It outlives any recording or gradient that it is first asked for in.
        with tracing.using():
            x = _find_or_make(session, name, lengths, wanted, initializer, persistent)
        variable = Variable(x, regularizer, trainable and dtypes.kind(wanted) == "f", persistent)
    x = variable.tensor
    if lengths not in (None, x.shape) or x.dtype != wanted:
        asked = f"{wanted}" if lengths is None else f"{wanted} {lengths}"
        raise InvalidArgument(f"get_variable: {quote(name)} is {x.dtype} {x.shape}, not {asked}")
    if persistent and not variable.persistent:
        raise InvalidArgument(f"get_variable: {quote(name)} exists, and is not persistent")
    x._handle.mark_parameter()
    return variables.setdefault(name, variable).tensor


def _find_or_make(
    session: Session, name: str, shape: tuple[int, ...] | None, dtype: dtypes.DType, initializer: Any, persistent: bool
) -> Tensor:
    if persistent:
        try:
            found = session.lookup(name)
        except NotFound:
            pass
        else:
            if not isinstance(found, Tensor):
                raise InvalidArgument(f"get_variable: {quote(name)} names a tree, not one tensor")
            return found
    if shape is None:
        raise InvalidArgument(f"get_variable: there is no variable {quote(name)}, and making one needs its shape")
    initializer = _glorot_or_zeros if initializer is None else initializer
    value = initializer(shape, dtype) if callable(initializer) else initializer
    x = xp.full(shape, xp.asarray(value, dtype, device=session.device()))
    return session._publish(name, x, shared=False, if_absent=True) if persistent else x


def _glorot_or_zeros(shape: tuple[int, ...], dtype: dtypes.DType) -> Any:
    if dtypes.kind(dtype) != "f":
        return 0
    # Weights are laid out as (outputs, inputs, *window).
    fans = (shape[0] + shape[1]) * math.prod(shape[2:]) if len(shape) > 1 else 2 * math.prod(shape)
    bound = math.sqrt(6 / max(fans, 1))
    return random.uniform(-bound, bound, shape, dtype=dtype)


def trainable_variables() -> dict[str, Tensor]:
    """The current session's trainable variables, by name. Their gradient counts each use of `get_variable`."""
    return {name: variable.tensor for name, variable in current_session()._variables.items() if variable.trainable}


def regularization_loss() -> Tensor:
    """The sum of the penalties of the current session's variables, as a 0-d tensor."""
    variables = current_session()._variables.values()
    penalties = [xp.sum(v.regularizer(v.tensor)) for v in variables if v.regularizer is not None]
    return xp.sum(xp.stack(penalties)) if penalties else xp.zeros((), dtypes.FLOAT32)
