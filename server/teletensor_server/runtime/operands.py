"""How operands become a kernel's arrays."""

from operator import methodcaller

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import Overflow
from teletensor_protocol.plan import Cast, Pass
from teletensor_protocol.spec import Number, Spec
from teletensor_server.engines.base import Array, Engine
from teletensor_server.memory.values import Value
from teletensor_server.memory.writes import Loader


def as_number(operand: Value | Number) -> Number:
    if not isinstance(operand, Value):
        return operand
    storage = operand.storage
    if isinstance(storage.memo, int | float | complex) and operand.spec.dtype is storage.spec.dtype:
        storage.verify()
        return storage.memo
    number: Number = operand.to_host().item()
    return number


def is_viewable(spec: Spec, engine: Engine) -> bool:
    return engine.negative_strides or min(spec.strides, default=0) >= 0


def loader(spec: Spec | None, cast: Cast, widen: bool, engine: Engine) -> Loader:
    """The function that turns an operand of this spec into what the kernel gets."""
    if spec is None:
        return lambda _: None
    if cast is Pass.AS_NUMBER:
        return as_number
    dtype = spec.dtype if cast is None else cast
    if spec.number:
        load = _number_loader(dtype, converter(dtype, dtype, widen, engine), engine)
        if spec.weak or dtype == spec.dtype:
            return load
        # A Python number must fit the dtype, whereas a NumPy scalar converts as an array does.
        own = _number_loader(spec.dtype, None, None)
        return lambda number: load(own(number).astype(dtype).item())
    if spec.weak and dtype.kind in "iu" and dtype != spec.dtype:
        load = _number_loader(dtype, None, engine)
        return lambda value: load(as_number(value))
    convert = converter(spec.dtype, dtype, widen, engine)
    if convert is not None:
        return lambda value: convert(value.read())
    # Only `Value.read` itself promises the storage's own memory.
    return Value.read if is_viewable(spec, engine) else methodcaller("read")


def converter(source: DType, cast: Cast, widen: bool, engine: Engine) -> Loader | None:
    """The function that gives an array the dtype that the kernel wants, unless it has that already."""
    astype, dtype = engine.xp.astype, source if cast is None or cast is Pass.AS_NUMBER else cast
    if widen and dtype in dtypes.HALVES:
        return lambda array: astype(astype(array, dtype), dtypes.FLOAT32)
    return None if dtype == source else lambda array: astype(array, dtype)


def _number_loader(dtype: DType, convert: Loader | None, engine: Engine | None) -> Loader:
    """It keeps the last array, since a call's number seldom changes and kernels only read it."""
    last: Number | None = None
    array: Array = None

    def load(number: Number) -> Array:
        nonlocal last, array
        # Zeros, and complex numbers' parts, may be equal and yet differ in sign.
        if number is last or (number == last and number and type(number) is not complex):
            return array
        try:
            fresh = np.array(number, dtype) if engine is None else engine.number(number, dtype)
        except (OverflowError, ValueError, TypeError):
            raise Overflow(f"the number {number} does not fit {dtype}") from None
        last, array = number, fresh if convert is None else convert(fresh)
        return array

    return load
