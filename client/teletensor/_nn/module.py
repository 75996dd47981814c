"""`Module`, the base of all layers, and `Sequential`."""

import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Self

from teletensor._core import tracing
from teletensor._core.tensor import DeviceLike, Tensor
from teletensor._core.trees import Parameterized
from teletensor._nn import state_dicts
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidType, quote


class Module(Parameterized):
    """A function with state. Subclass it, set attributes, and write `forward`.

    Each attribute that is a float tensor is a parameter, and each that is a module is a part, also inside lists,
    tuples and dicts. Other tensors, and those set with `register_buffer`, are saved but not trained.
    """

    _training = True
    _buffers: frozenset[str] = frozenset()

    @property
    def training(self) -> bool:
        """Whether batch norm and dropout behave as in training. `train` and `eval` set it."""
        tracing.depend_on(self, "_training")
        return self._training

    @training.setter
    def training(self, mode: bool) -> None:
        self._training = mode

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        self._adopt(name, value)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        for name, value in attributes.items():
            self._adopt(name, value)

    def _adopt(self, name: str, value: Any) -> None:
        for path, x in _members(name, value):
            if type(x) is Tensor and path not in self._buffers and dtypes.kind(x.dtype) == "f":
                self._mark(x)

    def _mark(self, parameter: Tensor) -> None:
        parameter._handle.mark_parameter()
        parameter._module = weakref.ref(self)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What a call of the module computes."""
        raise InvalidType(f"{type(self).__name__} does not define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tracing.depend_on(self, "_training")
        return self.forward(*args, **kwargs)

    def register_buffer(self, name: str, x: Tensor | None) -> None:
        """Set an attribute that is saved and moved with the module, but not trained."""
        self._buffers |= {name}
        setattr(self, name, x)

    def parameters(self) -> dict[str, Tensor]:
        """The tensors to train, by dotted name. One that several parts share has only its first name."""
        first = {id(x): (name, x) for name, x, trained in reversed(list(self._tensors())) if trained}
        named = dict(reversed(first.values()))
        for x in named.values():
            self._mark(x)
        return named

    def state_dict(self) -> dict[str, Tensor]:
        """Copies of the parameters and buffers, by dotted name. `teletensor.save` takes it."""
        return state_dicts.snapshot({name: x for name, x, _ in self._tensors()})

    def load_state_dict(self, d: Mapping[str, Any], strict: bool = True) -> state_dicts.IncompatibleKeys:
        """Overwrite the parameters and buffers with tensors or host arrays of the same names and shapes.

        Tied weights need only one of their names. Without `strict`, other names may be missing or unexpected too,
        and are returned as `missing_keys` and `unexpected_keys`.
        """
        return state_dicts.restore({name: x for name, x, _ in self._tensors()}, d, strict=strict)

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in every part."""
        for _, module in self._modules():
            module.training = bool(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def to_device(self, d: DeviceLike) -> Self:
        """Move the module in place. Its tensors stay the same objects, so an optimizer follows them."""
        moved = [(x, x.to_device(d)) for _, x, _ in self._tensors()]
        for x, there in moved:
            x._handle = there._handle
        self.parameters()  # Marks the new handles.
        return self

    def _members(self) -> Iterator[tuple[str, Any]]:
        for name, value in vars(self).items():
            yield from _members(name, value)

    def _modules(self, prefix: str = "", above: tuple["Module", ...] = ()) -> Iterator[tuple[str, "Module"]]:
        yield prefix, self
        for name, member in self._members():
            # A part may point back at its owner.
            if isinstance(member, Module) and not any(member is owner for owner in (*above, self)):
                yield from member._modules(f"{prefix}{name}.", (*above, self))

    def _tensors(self) -> Iterator[tuple[str, Tensor, bool]]:
        """Each tensor's name, and whether it is a parameter."""
        for prefix, module in self._modules():
            for name, member in module._members():
                if type(member) is Tensor:
                    yield prefix + name, member, name not in module._buffers and dtypes.kind(member.dtype) == "f"

    def __repr__(self) -> str:
        lines = [
            f"{name}: {member.dtype} {member.shape}" if type(member) is Tensor else f"{name}: {type(member).__name__}"
            for prefix, module in self._modules()
            for name, member in ((prefix + name, member) for name, member in module._members())
        ]
        return "\n  ".join([type(self).__name__, *sorted(lines)])


def _members(name: str, value: object) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Tensor | Module):
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _members(f"{name}.{key}", item)


class Sequential(Module):
    """Calls each module, or plain function, on the result of the one before. Their names are `0`, `1` and so on."""

    def __init__(self, *modules: Any) -> None:
        for position, module in enumerate(modules):
            if not callable(module):
                raise InvalidType(f"Sequential takes modules one by one, not {quote(type(module))}")
            setattr(self, str(position), module)
        self._length = len(modules)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return Sequential(*list(map(self.__getitem__, range(self._length)))[position])
        return getattr(self, str(range(self._length)[position]))

    def forward(self, x: Any) -> Any:
        for position in range(self._length):
            x = self[position](x)
        return x
