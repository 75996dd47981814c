"""The class of NumPy's element-wise functions, with the options and methods that they share."""

import inspect
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core import tracing
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._numpy.common import NeedsHost, deliver, tensor, tensors
from teletensor._numpy.folds import Fold
from teletensor._numpy.ufunc_operands import ask_numpy, axes_of, mask_of, single, store, weak_or_tensors
from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.spec import normalize_axis

_Result = TypeVar("_Result", covariant=True)


class ufunc(Generic[_Result]):
    """A function such as `add` or `sin`, with the options of NumPy's ufuncs, and their methods."""

    def __init__(self, name: str, function: Callable[..., _Result]) -> None:
        self._theirs: Any = getattr(np, name)
        self._function: Callable[..., Any] = function
        self._fold = Fold(name, function, self._theirs.identity)
        self.__name__ = self.__qualname__ = name
        self.__module__, self.__doc__ = "teletensor", function.__doc__
        self.nin: int = self._theirs.nin
        self.nout: int = self._theirs.nout
        self.nargs: int = self._theirs.nargs
        self.identity: Any = self._theirs.identity
        self.signature: str | None = self._theirs.signature

        own = dict(inspect.signature(function).parameters)
        self._writes = own.pop("out", None) is not None
        inputs, extras = list(own.values())[: self.nin], list(own.values())[self.nin :]
        self._extras = {parameter.name for parameter in extras}
        shared = [x for x in inspect.signature(self._call).parameters.values() if x.kind is x.KEYWORD_ONLY]
        out = shared[0].replace(kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
        options = [x for x in shared[1:] if x.name != ("where" if self.signature else "axes")]
        self.__signature__ = inspect.Signature([*inputs, out, *extras, *options])

    def __repr__(self) -> str:
        return f"<teletensor.ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, /, *args: Any, **options: Any) -> _Result:
        """Apply it to the inputs, which the tensors to write to may follow."""
        result: _Result
        if len(args) == self.nin and not options:
            result = self._function(*args)
            return result
        if not self.nin <= len(args) <= self.nargs:
            raise InvalidType(f"{self.__name__} takes {self.nin} to {self.nargs} operands, not {len(args)}")
        if len(args) > self.nin:
            if "out" in options:
                raise InvalidType(f"{self.__name__}: out is given both by position and by keyword")
            options["out"] = (*args[self.nin :], *[None] * (self.nargs - len(args)))
        result = self._call(args[: self.nin], **options)
        return result

    def _call(
        self,
        inputs: Any,
        *,
        out: Any = None,
        where: Any = True,
        axes: Any = None,
        casting: str = "same_kind",
        order: str | None = "K",
        dtype: DTypeLike | None = None,
        subok: bool = True,  # Tensors have no subclasses, so both values mean the same.
        signature: Any = None,
        **extras: Any,
    ) -> Any:
        misplaced = ["where"] * (where is not True) if self.signature else ["axes"] * (axes is not None)
        if unknown := [*misplaced, *extras.keys() - self._extras]:
            raise InvalidType(f"{self.__name__} takes no option {quote(unknown[0])}")
        outs = out if type(out) is tuple else (None,) * self.nout if out is None or out is ... else (out,)
        if len(outs) != self.nout:
            raise InvalidArgument(f"{self.__name__}: out must have {self.nout} entries, not {len(outs)}")
        if order is not None and order not in tuple("KACFkacf"):
            raise InvalidArgument(f"order must be K, A, C or F, not {quote(order)}")
        typed = dtype is not None or signature is not None or casting != "same_kind"
        if self._writes and type(outs[0]) is Tensor and where is True and axes is None and not typed:
            return self._function(*inputs, out=outs[0], **extras)
        if not all(isinstance(x, Tensor | None) for x in outs):
            raise NeedsHost(f"{self.__name__}: out must be a tensor")

        inputs = weak_or_tensors(*inputs, *(x for x in outs if x is not None))[: self.nin]
        wanted: list[Any] = [None] * self.nout
        if typed:
            inputs, wanted = self._cast(inputs, outs, dtype, signature, casting)
        if where is not True and (tracing.differentiating or self.__name__ == "power"):
            # What is masked must neither fail nor put NaN into a gradient.
            where = mask_of(where, inputs)
            inputs = [xp.where(where, x, True) if type(x) is Tensor else x for x in inputs]
        results = self._function(*inputs, **extras) if axes is None else self._along(inputs, axes, extras)
        stored = []
        for result, kind, target in zip(results if self.nout > 1 else [results], wanted, outs, strict=True):
            value = store(tensor(result, kind), target, where, casting)
            stored.append(xp.copy(value.transpose()).transpose() if target is None and order in ("F", "f") else value)
        return tuple(stored) if self.nout > 1 else stored[0]

    def _cast(self, inputs: Any, outs: Any, dtype: Any, signature: Any, casting: str) -> tuple[list[Any], list[Any]]:
        """The inputs as NumPy's loop would get them, and the dtypes of its results."""
        if dtype is not None:
            if signature is not None:
                raise InvalidType(f"{self.__name__} takes dtype or signature, but not both")
            signature = (None,) * self.nin + (dtypes.canonical(dtype),) * self.nout
        given = tuple(x.dtype if type(x) is Tensor else None if x is None else type(x) for x in (*inputs, *outs))
        fixed = {} if signature is None else {"signature": signature}
        loop = ask_numpy(self._theirs.resolve_dtypes, given, casting=casting, **fixed)
        # A Python int is compared exactly, for which NumPy names the dtype `object`.
        cast = [x if to.kind == "O" else tensor(x, to, beside=inputs) for x, to in zip(inputs, loop, strict=False)]
        return cast, list(loop[self.nin :])

    def _along(self, inputs: Any, axes: Any, extras: dict[str, Any]) -> Tensor:
        """A product whose vectors and matrices lie along `axes`, which has an entry for each operand."""
        cores = [core if type(core) is tuple else (core,) for core in axes]
        if extras or len(cores) < self.nin + (self.__name__ != "vecdot"):
            raise NeedsHost(
                f"{self.__name__}: axes needs an entry for each operand and the result, and no other option"
            )
        last = [tuple(range(-len(core), 0)) for core in cores]
        result: Tensor = self._function(*map(xp.moveaxis, inputs, cores, last))
        return xp.moveaxis(result, last[-1], cores[-1]) if len(cores) > self.nin else result

    def _require_pairs(self, method: str) -> None:
        if self.signature or (self.nin, self.nout) != (2, 1):
            raise InvalidArgument(f"{self.__name__} has no {method}, which needs two elements in and one out")

    def _operand(self, x: Tensor, found: DType, dtype: DTypeLike | None, out: Any) -> Tensor:
        """`x` in the dtype to compute in, given the one that NumPy `found` for the result."""
        if dtype is None and found.kind == "u" and found not in x.device._dtypes:
            found = dtypes.INT64
        if dtype is None and type(out) is Tensor and not self.__name__.startswith("logical"):
            found = dtypes.promote([x.dtype if self.__name__ in ("add", "multiply") else found, out.dtype])
        return tensor(x, found)

    def reduce(
        self,
        array: Operand,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Operand | None = None,
        where: Any = True,
    ) -> Tensor:
        """Combine `initial` and the elements along `axis` at which `where` holds."""
        self._require_pairs("reduce")
        x, out = tensor(array, beside=[out, initial, where]), single(out)
        axes = axes_of(axis, x)
        trial: dict[str, Any] = {} if initial is None else {"initial": 1}
        if where is not True:
            trial["where"] = np.ones((), bool)
        stand_in = np.ones([min(n, 1) for n in x.shape], x.dtype)
        x = self._operand(x, ask_numpy(self._theirs.reduce, stand_in, axes, dtype, **trial).dtype, dtype, out)
        start = None if initial is None else tensor(initial, x.dtype, beside=x)
        if start is not None and start.shape:
            raise InvalidArgument(f"initial must be one number, not of shape {start.shape}")
        mask = None if where is True else xp.broadcast_to(mask_of(where, x), x.shape)
        total = self._fold.reduce(x, axes, start, mask)
        return deliver(xp.expand_dims(total, axes) if keepdims and axes else total, out, casting="unsafe")

    def accumulate(self, array: Operand, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None) -> Tensor:
        """The running results along `axis`."""
        self._require_pairs("accumulate")
        x, out = tensor(array, beside=out), single(out)
        found = ask_numpy(self._theirs.accumulate, np.ones(1, x.dtype), 0, dtype).dtype
        totals = self._fold.accumulate(self._operand(x, found, dtype, out), _one_axis(axis, x))
        return deliver(totals, out, casting="unsafe")

    def reduceat(
        self, array: Operand, indices: Operand, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
    ) -> Tensor:
        """Combine the elements from each index up to the next. If that is no greater, take the one at the index."""
        self._require_pairs("reduceat")
        (x, indices), out = tensors(array, indices), single(out)
        if indices.ndim != 1:
            raise InvalidArgument(f"reduceat: indices must be a vector, not of shape {indices.shape}")
        found = ask_numpy(self._theirs.reduceat, np.ones(1, x.dtype), [0], 0, dtype).dtype
        totals = self._fold.reduceat(self._operand(x, found, dtype, out), indices, _one_axis(axis, x))
        return deliver(totals, out, casting="unsafe")

    def outer(self, A: Operand, B: Operand, /, **options: Any) -> _Result:
        """Apply it to every pair of an element of `A` and one of `B`. The axes of `A` come first."""
        if self.signature or self.nin != 2:
            raise InvalidArgument(f"{self.__name__} has no outer, which needs two elements in")
        x1, x2 = tensors(A, B)
        return self(x1.reshape((*x1.shape, *[1] * x2.ndim)), x2, **options)

    def at(self, a: Tensor, indices: Any, b: Operand | None = None, /) -> None:
        """In place: apply it to `a[indices]` and `b`, once for each time that an index occurs."""
        if self.signature or self.nout != 1:
            raise InvalidArgument(f"{self.__name__} has no at, which needs one element out")
        if type(a) is not Tensor:
            raise NeedsHost(f"at writes to a tensor, not to {type(a).__name__}")
        if (b is None) != (self.nin == 1):
            raise InvalidArgument(f"{self.__name__}.at {'needs a' if b is None else 'takes no'} second operand")
        self._fold.at(a, indices, *([] if b is None else [b]))


def _one_axis(axis: int | None, x: Tensor) -> int:
    if axis is None and x.ndim > 1:
        raise InvalidArgument(f"one axis is required for a tensor of shape {x.shape}")
    return normalize_axis(axis or 0, x.ndim)
