"""Optimizers, with PyTorch's equations. All that changes from step to step is held on the server."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from numbers import Real
from types import MappingProxyType
from typing import Any

import teletensor._ops as xp
from teletensor._core import tracing, trees
from teletensor._core.dispatch import apply
from teletensor._core.handle import Device
from teletensor._core.tensor import Operand, Tensor
from teletensor._nn import state_dicts
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.ops import optimizers as ops


def _setting(name: str, value: object, below: float = float("inf")) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < below:
        raise InvalidArgument(f"{name} must be a number from 0 up to but not including {below}, not {quote(value)}")
    return float(value)


def _zeros_for(parameter: Tensor) -> Tensor:
    return xp.zeros_like(parameter, dtypes.widened(parameter.dtype))


def _by_name(tensors: Any) -> dict[str, Any]:
    if isinstance(tensors, Mapping):
        return dict(tensors)
    if isinstance(tensors, list | tuple):
        return {str(position): x for position, x in enumerate(tensors)}
    raise InvalidType(f"expected a dict or a list of tensors, such as model.parameters(), not {quote(type(tensors))}")


def _betas(name: str, pair: Any) -> tuple[float, float]:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise InvalidArgument(f"{name} must be a pair of numbers, not {quote(pair)}")
    return _setting(f"{name}[0]", pair[0], below=1), _setting(f"{name}[1]", pair[1], below=1)


def _option(name: str, check: Callable[[str, Any], Any] = _setting) -> Any:
    """An argument of the constructor, as an attribute. A jitted step records again when it changes."""

    def read(self: "_Optimizer") -> Any:
        tracing.depend_on(self, "_options")
        return self._options[name]

    def write(self: "_Optimizer", value: Any) -> None:
        self._options = {**self._options, name: check(name, value)}
        if hasattr(self, "_devices"):
            self._follow_parameters()  # Momentum needs state.

    return property(read, write)


class _Optimizer(ABC):
    _options: Mapping[str, Any] = MappingProxyType({})
    weight_decay = _option("weight_decay")

    def __init__(self, params: Any, lr: float) -> None:
        self._parameters: dict[str, Tensor] = _by_name(params)
        floats = [type(x) is Tensor and dtypes.kind(x.dtype) == "f" for x in self._parameters.values()]
        if not floats or not all(floats):
            raise InvalidType("an optimizer takes one or more float tensors")
        self._known_rate: float | None = _setting("lr", lr)
        self._rate_follows_program = False
        self._rates: dict[Device, Tensor] = {}
        self._state: dict[str, dict[str, Tensor]] = {name: {} for name in self._parameters}
        self._modules = {name: x._module for name, x in self._parameters.items() if hasattr(x, "_module")}
        self._follow_parameters()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "params" and "_parameters" in vars(self):
            given = _by_name(value)
            if list(map(id, given.values())) != list(map(id, self._parameters.values())):
                raise InvalidArgument("an optimizer's parameters cannot be changed; make a new optimizer")
        super().__setattr__(name, value)

    @abstractmethod
    def _first_state(self, parameter: Tensor) -> dict[str, Tensor]: ...

    @abstractmethod
    def _update(self, parameter: Tensor, gradient: Tensor, lr: Tensor, *state: Tensor) -> None: ...

    def _follow_parameters(self) -> None:
        """Keep the state, and a copy of the rate, on each parameter's device, also after `to_device`."""
        with tracing.using():
            rate = next(iter(self._rates.values()), self._known_rate)
            rates = {}
            for name, parameter in self._parameters.items():
                device = parameter.device
                if device not in rates:
                    rates[device] = xp.asarray(self._rates.get(device, rate), dtypes.FLOAT64, device=device)
                held = self._state[name] or self._first_state(parameter)
                self._state[name] = {key: x.to_device(device) for key, x in held.items()}
            self._rates = rates
        self._devices = [x.device for x in self._parameters.values()]

    @property
    def lr(self) -> Any:
        """The learning rate. Recorded steps follow a change of it. Inside `jit` it is a 0-d tensor."""
        rate = next(iter(self._rates.values()))
        if tracing.is_recording():
            return rate.copy()
        return float(rate) if self._known_rate is None or self._rate_follows_program else self._known_rate

    @lr.setter
    def lr(self, value: Operand) -> None:
        self._known_rate = None if type(value) is Tensor else _setting("lr", value)
        self._rate_follows_program |= tracing.is_recording()
        for device, rate in self._rates.items():
            rate[...] = value.to_device(device) if type(value) is Tensor else value

    def step(self, grads: Any) -> None:
        """Update the parameters in place, from gradients that are keyed as they are."""
        gradients = _by_name(grads)
        self._refuse_replaced()
        state_dicts.compare_keys("step", self._parameters, gradients, strict=True)
        for name, x in self._parameters.items():
            g = gradients[name] = xp.asarray(gradients[name], device=x.device)
            if g.shape != x.shape:
                raise InvalidArgument(f"step: {quote(name)} has shape {x.shape}, but its gradient {g.shape}")
        if self._devices != [x.device for x in self._parameters.values()]:
            self._follow_parameters()
        for name, x in self._parameters.items():
            self._update(x, gradients[name], self._rates[x.device], *self._state[name].values())

    def _refuse_replaced(self) -> None:
        modules = {id(module): module for reference in self._modules.values() if (module := reference()) is not None}
        held = {(key, id(x)) for key, module in modules.items() for _, x, _ in module._tensors()}
        for name, reference in self._modules.items():
            if (module := reference()) is not None and (id(module), id(self._parameters[name])) not in held:
                raise InvalidArgument(
                    f"step: the model has replaced {quote(name)} since this optimizer was made, so updating it would "
                    "have no effect; make a new optimizer, or write to the parameter in place, as in w[...] = values"
                )

    def _tensors(self) -> dict[str, Tensor]:
        held = {f"{name}.{key}": x for name, tensors in self._state.items() for key, x in tensors.items()}
        return {"lr": next(iter(self._rates.values())), **held}

    def state_dict(self) -> dict[str, Tensor]:
        """Copies of the rate, as `lr`, and of each parameter's state, as `NAME.KEY`. `teletensor.save` takes it."""
        return state_dicts.snapshot(self._tensors())

    def load_state_dict(self, d: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave."""
        tensors = self._tensors()
        state_dicts.restore(tensors, d)
        self.lr = tensors["lr"].copy()


class SGD(_Optimizer):
    """Stochastic gradient descent, with momentum and weight decay."""

    momentum = _option("momentum")

    def __init__(self, params: Any, lr: float = 1e-3, momentum: float = 0.0, *, weight_decay: float = 0.0) -> None:
        self.momentum, self.weight_decay = momentum, weight_decay
        super().__init__(params, lr)

    def _first_state(self, parameter: Tensor) -> dict[str, Tensor]:
        return {"momentum_buffer": _zeros_for(parameter)} if self.momentum else {}

    def _update(self, parameter: Tensor, gradient: Tensor, lr: Tensor, *state: Tensor) -> None:
        velocity = state if self.momentum else ()
        apply(ops.SGD, parameter, gradient, lr, *velocity, momentum=self.momentum, weight_decay=self.weight_decay)


class Adam(_Optimizer):
    """Adam. Its `weight_decay` adds to the gradient."""

    _decoupled = False
    betas = _option("betas", _betas)
    eps = _option("eps")

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        self.betas, self.eps, self.weight_decay = betas, eps, weight_decay
        super().__init__(params, lr)

    def _first_state(self, parameter: Tensor) -> dict[str, Tensor]:
        step = xp.zeros((), dtypes.INT64, device=parameter.device)
        return {"exp_avg": _zeros_for(parameter), "exp_avg_sq": _zeros_for(parameter), "step": step}

    def _update(self, parameter: Tensor, gradient: Tensor, lr: Tensor, *state: Tensor) -> None:
        options = {"beta1": self.betas[0], "beta2": self.betas[1], "eps": self.eps, "weight_decay": self.weight_decay}
        apply(ops.ADAM, parameter, gradient, lr, *state, decoupled=self._decoupled, **options)


class AdamW(Adam):
    """Adam, whose `weight_decay` shrinks the parameters directly."""

    _decoupled = True

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)


def clip_grad_norm(grads: Any, max_norm: Operand) -> tuple[Any, Tensor]:
    """The gradients, scaled down so that their joint L2 norm is at most `max_norm`, and that norm before.

    It does not wait.
    """
    leaves, structure = trees.flatten(grads)
    if not leaves:
        raise InvalidArgument("clip_grad_norm: there are no gradients")
    tensors = [xp.asarray(g) for g in leaves]
    norm = xp.sqrt(xp.sum(xp.stack([xp.sum(g.astype(dtypes.widened(g.dtype), copy=False) ** 2) for g in tensors])))
    scale = xp.minimum(max_norm / (norm + 1e-6), 1.0)
    return structure.unflatten([(g * scale).astype(g.dtype, copy=False) for g in tensors]), norm
