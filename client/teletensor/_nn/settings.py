"""Arguments of a layer's constructor that its parameters embody, and that can therefore be read but not changed."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from teletensor_protocol.errors import InvalidArgument, quote

_T = TypeVar("_T")


class Fixed(Generic[_T]):
    """It may be set to what it is, and to anything before the layer's `__init__`, as subclasses often do."""

    def __init__(self, read: Callable[[Any], _T], means: Callable[[Any, Any], Any] = lambda _, value: value) -> None:
        """`means` gives the value that `read` would, had the layer been made with an argument."""
        self._read, self._means = read, means

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: Any, owner: type | None = None) -> _T:
        if layer is None:
            return self  # type: ignore[return-value]
        value: _T = vars(layer)[self._name] if self._name in vars(layer) else self._read(layer)
        return value

    def __set__(self, layer: Any, value: Any) -> None:
        with suppress(AttributeError):
            if (current := self._read(layer)) != self._means(layer, value):
                raise InvalidArgument(
                    f"{type(layer).__name__}.{self._name} is {quote(current)}, and cannot be set to {quote(value)}, "
                    "since the layer's tensors depend on it; make a new layer, or move this one with to_device"
                )
        vars(layer)[self._name] = value
