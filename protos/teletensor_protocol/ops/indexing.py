"""Reading, setting and adding at an index."""

from collections.abc import Sequence

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Text
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.index import Selection, select
from teletensor_protocol.op import Op
from teletensor_protocol.plan import Cast, Pass, Plan
from teletensor_protocol.spec import Spec, broadcasts_to


def _plan(selection: Selection, leading: Sequence[Cast], indices: Sequence[Spec]) -> Plan:
    """The kernel gets the narrowed view, and which of the index operands are the arrays to pick with."""
    arrays = tuple(operand - len(leading) for operand in selection.arrays)
    casts = (*leading, *(None if position in arrays else Pass.AS_NUMBER for position in range(len(indices))))
    return Plan(casts=casts, attrs={"arrays": arrays, "position": selection.position}, narrow=selection.view)


def _getitem(x: Spec, *indices: Spec, index: str) -> Plan:
    selection = select(x, index, (x, *indices), 1)
    if not selection.arrays and not selection.is_element:
        return Plan.of_views(selection.view)
    result = Spec.new(selection.shape, x.dtype)
    return _plan(selection, [None], indices)._replace(results=(result,), dynamic=selection.masked)


def _setitem(x: Spec, value: Spec, *indices: Spec, index: str) -> Plan:
    selection = select(x, index, (x, value, *indices), 2)
    # NumPy lets the value have spare leading axes of length 1.
    spare = max(value.ndim - len(selection.shape), 0)
    fits = selection.masked or broadcasts_to(value.shape[spare:], selection.shape)
    if not fits or set(value.shape[:spare]) - {1}:
        raise InvalidArgument(f"a value of shape {value.shape} does not broadcast to {selection.shape}")
    if value.kind == "c" and x.kind not in "cb":
        raise InvalidType(f"complex values cannot be written to a tensor of {x.dtype}")
    return _plan(selection, [None, x.dtype], indices)


def _set_subtensor(x: Spec, value: Spec, *indices: Spec, index: str) -> Plan:
    copy = Spec.new(x.shape, x.dtype)
    return _setitem(copy, value, *indices, index=index)._replace(results=(copy,), edits_copy=True)


def _check_addable(x: Spec, value: Spec) -> None:
    if dtypes.is_inexact(value.dtype) and not dtypes.is_inexact(x.dtype):
        raise InvalidType(f"{value.dtype} values cannot be added into a tensor of {x.dtype}")


def _incr_subtensor(x: Spec, value: Spec, *indices: Spec, index: str) -> Plan:
    _check_addable(x, value)
    return _set_subtensor(x, value, *indices, index=index)


def _accumulate(x: Spec, value: Spec, *indices: Spec, index: str) -> Plan:
    _check_addable(x, value)
    return _setitem(x, value, *indices, index=index)


def _add_at(x: Spec, value: Spec, *indices: Spec, index: str) -> Plan:
    """`incr_subtensor` without the copy, for the gradient tape's accumulators."""
    return _accumulate(x, value, *indices, index=index)._replace(results=(x,), donates=True)


ACCUMULATE = Op("_accumulate", _accumulate, "x! value *indices", index=Text())
ADD_AT = Op("_add_at", _add_at, "x! value *indices", index=Text())
GETITEM = Op("getitem", _getitem, "x *indices", index=Text())
INCR_SUBTENSOR = Op("incr_subtensor", _incr_subtensor, "x value *indices", index=Text())
SET_SUBTENSOR = Op("set_subtensor", _set_subtensor, "x value *indices", index=Text())
SETITEM = Op("setitem", _setitem, "x! value *indices", index=Text())
