"""Computations whose answers NumPy knows, for `teletensor check`. Each kind of kernel that a GPU has is among them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import teletensor._ops as xp
from teletensor._core.handle import Device
from teletensor._core.tensor import Tensor
from teletensor._ops.activations import softmax
from teletensor._ops.attention import scaled_dot_product_attention
from teletensor._ops.convolution import conv2d
from teletensor._ops.fft import rfft
from teletensor._transforms.grad import grad
from teletensor_protocol import dtypes
from teletensor_protocol.errors import Error, OutOfRange

_TOLERANCES = {dtypes.FLOAT64: 1e-10, dtypes.FLOAT32: 1e-4, dtypes.FLOAT16: 4e-3, dtypes.BFLOAT16: 3e-2}
"""As a share of the largest expected value."""
_HEAD = 16


class _Case(NamedTuple):
    """Both functions get two square matrices."""

    ours: Callable[[Any, Any], Any]
    numpys: Callable[[Any, Any], Any] | None = None
    """None if `ours` takes NumPy's arrays too."""


def _softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _heads(x: Any) -> Any:
    return x[:, :_HEAD][None, None]


def _attention(a: Any, b: Any) -> Any:
    scores = _heads(a) @ _heads(b).swapaxes(-1, -2) / _HEAD**0.5
    return _softmax(np.where(np.tri(len(a), dtype=bool), scores, -np.inf)) @ _heads(b.T)


def _convolution(a: Any, b: Any) -> Any:
    return (np.lib.stride_tricks.sliding_window_view(a, (3, 3)) * b[:3, :3]).sum((-2, -1))[None, None]


def _positions(x: Any) -> Any:
    return (x * 16).astype(np.int64)


def _written(a: Any, b: Any) -> Any:
    a = a * 1
    a[1:, ::2] += a[:-1, ::2] * b[1:, ::-2]
    return a


def _refuses_bad_index(a: Tensor, b: Tensor) -> Tensor:
    try:
        a[_positions(b[0]) + 2 * len(a)].numpy()
    except OutOfRange:
        return a
    raise Error("it was not refused")


_CASES = {
    "transfer": _Case(lambda a, b: a),
    "arithmetic": _Case(lambda a, b: (a * b.T - a[::-1]) / (abs(b) + 1)),
    "functions": _Case(lambda a, b: np.tanh(a) + np.exp(b) * np.sin(a)),
    "write in place": _Case(_written),
    "sum": _Case(lambda a, b: abs(a).sum(0) + b.max(1)),
    "cumulative sum": _Case(lambda a, b: np.cumsum(a, 1)),
    "sort": _Case(lambda a, b: np.sort(np.where(b > 1, -np.nan, a))),
    "index": _Case(lambda a, b: a[_positions(b[0])]),
    "bad index": _Case(_refuses_bad_index, lambda a, b: a),
    "matmul": _Case(lambda a, b: a @ b.T),
    "batched outer product": _Case(lambda a, b: a[:, :4, None] @ b[:, None, :4]),
    "gradient": _Case(lambda a, b: grad(lambda a: (a @ b).sum())(a), lambda a, b: np.ones_like(a) @ b.T),
    "fft": _Case(lambda a, b: abs(rfft(a.astype(np.float64))).astype(a.dtype), lambda a, b: abs(np.fft.rfft(a))),
    "solve": _Case(lambda a, b: np.linalg.solve(a.astype(np.float64) + len(a) * np.eye(len(a)), b.astype(np.float64))),
    "softmax": _Case(lambda a, b: softmax(a, -1), lambda a, b: _softmax(a)),
    "convolution": _Case(lambda a, b: conv2d(a[None, None], b[None, None, :3, :3]), _convolution),
    "attention": _Case(
        lambda a, b: scaled_dot_product_attention(_heads(a), _heads(b), _heads(b.T), is_causal=True),
        _attention,
    ),
}
ROUND = len(_CASES) * len(_TOLERANCES)
LEAST_SIDE = 40
"""Of the matrices, whose values `_positions` takes for indexes."""


def compare(device: Device, side: int, generator: np.random.Generator) -> Iterator[tuple[str, str | None]]:
    """Runs each case in each float dtype on new data. Gives its name, and what was wrong if anything."""
    # Sixteenths are exact in every dtype, and in TF32.
    arrays = generator.integers(-32, 33, (2, side, side)) / 16
    for name, case in _CASES.items():
        expected = (case.numpys or case.ours)(*arrays)
        for dtype, tolerance in _TOLERANCES.items():
            fault: str | None
            try:
                result = case.ours(*(xp.asarray(array, dtype, device=device) for array in arrays))
                fault = _difference(result.numpy().astype(np.float64), expected, tolerance)
            except Error as error:
                fault = str(error)
            yield f"{name} in {dtype.name}", fault


def _difference(found: Any, expected: Any, tolerance: float) -> str | None:
    if found.shape != expected.shape:
        return f"the shape is {found.shape}, and NumPy's is {expected.shape}"
    wrong = ~np.isclose(found, expected, rtol=0, atol=tolerance * np.nanmax(abs(expected)), equal_nan=True)
    if wrong.any():
        return f"{wrong.sum()} of {wrong.size} values differ, such as {found[wrong][0]:g} for {expected[wrong][0]:g}"
    return None
