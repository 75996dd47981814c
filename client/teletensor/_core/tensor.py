"""The `Tensor` class. A method without a body is declared here, and attached by `_methods.py` above the ops."""
# mypy: disable-error-code=empty-body

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, final

from numpy.typing import ArrayLike, DTypeLike

from teletensor._core.handle import Device, Handle
from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.v1.tensor_pb2 import TensorProto

Axes: TypeAlias = int | Sequence[int] | None
DeviceLike: TypeAlias = Device | str | None

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
DLPACK_HOST = (1, 0)
"""DLPack's name for the client's own memory, which is where an exported copy lies."""
_new = object.__new__


@final
class Tensor:
    """A handle to a tensor on a server. Its shape and dtype are known at once; only reading values waits."""

    __slots__ = ("__weakref__", "_handle", "_module")
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]
    _handle: Handle
    _module: Any
    """Of a parameter alone: a weak reference to the module that has last taken it or listed it."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise InvalidType("make a tensor with teletensor.asarray, or another creation function")

    @staticmethod
    def _of(handle: Handle) -> Tensor:
        tensor = _new(Tensor)
        tensor._handle = handle
        return tensor

    # What is known without waiting.

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._handle.kind.spec.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a `numpy.dtype`."""
        return self._handle.kind.spec.dtype

    @property
    def device(self) -> Device:
        """The session and the device that hold the tensor."""
        return self._handle.kind.device

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._handle.kind.spec.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._handle.kind.spec.size

    @property
    def nbytes(self) -> int:
        """The size of the elements in bytes, as if none were shared."""
        return self._handle.kind.spec.nbytes

    @property
    def itemsize(self) -> int:
        """The size of one element in bytes."""
        return self.dtype.itemsize

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""

    def __len__(self) -> int:
        if not self.shape:
            raise InvalidType("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    # Reading values.

    def numpy(self) -> HostArray:
        """Download the values, into a writable array of the caller's own."""

    def _download(self) -> HostArray:
        """`numpy()` for a use that has no gradient anyway, such as a test or a text."""

    def item(self, *index: Any) -> Any:
        """The one element as a Python number, or that at a flat position or at one along each axis."""
        if index:
            where = index[0] if len(index) == 1 else index
            return (self if isinstance(where, tuple) else self.reshape(-1))[where].item()
        if self.size != 1:
            raise InvalidArgument(f"only a tensor of one element is a number, not one of shape {self.shape}")
        return self.numpy().item()

    def tolist(self) -> Any:
        """The values as nested lists of Python numbers."""
        return self.numpy().tolist()

    def to_proto(self) -> TensorProto:
        """The values as a `TensorProto`, row-major and with explicit strides."""

    def __contains__(self, value: object) -> bool:
        matches = self == value
        return isinstance(matches, Tensor) and bool(matches.any())

    def _number(self, kinds: str, wanted: str) -> Any:
        if self.shape or dtypes.kind(self.dtype) not in kinds:
            raise InvalidType(f"a tensor of {self._handle.kind.spec} cannot be converted to {wanted}")
        return (self.numpy() if wanted in ("float", "complex") else self._download()).item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise InvalidArgument(f"the truth of a tensor of shape {self.shape} is ambiguous; use any() or all()")
        return bool(self._download().item())

    def __int__(self) -> int:
        return int(self._number("biuf", "int"))

    def __index__(self) -> int:
        return int(self._number("iu", "an index"))

    def __float__(self) -> float:
        return float(self._number("biuf", "float"))

    def __complex__(self) -> complex:
        return complex(self._number("biufc", "complex"))

    def __round__(self, ndigits: int | None = None) -> Any:
        """As for NumPy's scalars, which a 0-d tensor stands for."""
        return round(self._number("biuf", "a rounded number")) if ndigits is None else self.round(ndigits)

    def __format__(self, spec: str) -> str:
        return format(self._number("biufc", f"the format {spec!r}"), spec) if spec else str(self)

    def to_numpy(self) -> HostArray:
        """`numpy()`, under the name that matplotlib looks for."""
        return self.numpy()

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_HOST

    # Copies.

    def copy(self, device: DeviceLike = None, *, order: str = "C") -> Tensor:
        """A copy with storage of its own, on `device` if one is given. As in NumPy, an order may stand there."""

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Tensor:
        """The tensor on another device, of any server; itself if it is there already."""

    def astype(
        self, dtype: DTypeLike, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Tensor:
        """The values converted to `dtype`."""

    def __copy__(self) -> Tensor:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.copy()

    # Shapes and indexes.

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
        """The same elements in another shape: a view where that is possible."""

    def transpose(self, *axes: Any) -> Tensor:
        """A view with the axes in the given order, by default reversed."""

    def squeeze(self, axis: Axes = None) -> Tensor:
        """A view without the given axes of length 1, by default all of them."""

    def flatten(self, order: str = "C") -> Tensor:
        """A flat copy."""

    def fill(self, value: Operand) -> None:
        """Set every element, in place."""
        self[...] = value

    def sort(self, axis: int = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None) -> None:
        """Sort in place."""

    def partition(self, kth: Operand, axis: int = -1, kind: str = "introselect", order: None = None) -> None:
        """Partition in place."""

    def compress(self, condition: Operand, axis: int | None = None, out: Tensor | None = None) -> Tensor:
        """The slices along `axis` for which `condition` holds."""

    def conj(self) -> Tensor:
        """The complex conjugate; the tensor itself if it is real."""

    if TYPE_CHECKING:
        # These are the package's functions of the same names, with the tensor as their first argument.
        def sum(self, *args: Any, **kwargs: Any) -> Tensor: ...
        def nonzero(self) -> tuple[Tensor, ...]: ...
        def put(self, *args: Any, **kwargs: Any) -> None: ...

        all = any = argmax = argmin = argpartition = argsort = choose = clip = cumprod = cumsum = diagonal = dot = sum
        max = mean = min = prod = ravel = repeat = round = searchsorted = std = swapaxes = take = trace = var = sum

        # And these are in `_numpy/members.py`.
        real: Tensor
        imag: Tensor
        strides: tuple[int, ...]
        flags: Any
        flat: Any
        conjugate = conj

        def view(self, dtype: DTypeLike | None = None) -> Tensor: ...
        def resize(self, *new_shape: Any, refcheck: bool = True) -> None: ...
        def tobytes(self, order: str = "C") -> bytes: ...
        def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None: ...
        def __neg__(self) -> Tensor: ...
        def __add__(self, other: Operand) -> Tensor: ...
        def __divmod__(self, other: Operand) -> tuple[Tensor, Tensor]: ...
        def __eq__(self, other: Any) -> Any: ...
        def __getitem__(self, index: Any) -> Tensor: ...
        def __setitem__(self, index: Any, value: Operand) -> None: ...
        def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray: ...
        def __array_namespace__(self, /, *, api_version: str | None = None) -> Any: ...
        def __array_ufunc__(self, *args: Any, **kwargs: Any) -> Any: ...

        __abs__ = __invert__ = __pos__ = __neg__
        __radd__ = __iadd__ = __sub__ = __rsub__ = __isub__ = __mul__ = __rmul__ = __imul__ = __add__
        __truediv__ = __rtruediv__ = __itruediv__ = __floordiv__ = __rfloordiv__ = __ifloordiv__ = __add__
        __mod__ = __rmod__ = __imod__ = __pow__ = __rpow__ = __ipow__ = __matmul__ = __rmatmul__ = __imatmul__ = __add__
        __and__ = __rand__ = __iand__ = __or__ = __ror__ = __ior__ = __xor__ = __rxor__ = __ixor__ = __add__
        __lshift__ = __rlshift__ = __ilshift__ = __rshift__ = __rrshift__ = __irshift__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __add__
        __rdivmod__ = __divmod__
        __ne__ = __eq__
        __array_function__ = __dlpack__ = __array_ufunc__


Operand: TypeAlias = Tensor | ArrayLike
"""A tensor, a number, or a host array, which is uploaded to the device of the tensors beside it."""
