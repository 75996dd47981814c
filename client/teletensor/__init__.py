"""Tensors on a server that feel like NumPy arrays."""

# One name a line would make this list of names ten screens long.
# ruff: noqa: I001
# fmt: off
import sys as _sys
import typing as _typing

from teletensor import _methods, _numpy, _pickles  # noqa: F401
from teletensor import blas, distributed, elem, emath, errors, fft, indexing, lib, linalg, nn, optim, random, special
from teletensor._core.handle import Device
from teletensor._core.reading import fetch, fetch_async
from teletensor._core.session import Session, Stats, connect
from teletensor._core.tensor import API_VERSIONS as _API_VERSIONS, Tensor
from teletensor._interop import einops_backend as _einops_backend  # noqa: F401
from teletensor._interop.dlpack import from_dlpack
from teletensor._interop.files import from_proto, load, save
from teletensor._nn.variables import get_variable, regularization_loss, trainable_variables
from teletensor._numpy import *  # noqa: F403
from teletensor._transforms.custom_vjp import custom_vjp
from teletensor._transforms.grad import grad, stop_gradient, value_and_grad
from teletensor._transforms.jit import jit
from teletensor._transforms.loops import make_loop, while_loop
from teletensor._transforms.nans import debug_nans
from teletensor._transforms.profile import profile
from teletensor.errors import Error, SessionLost

__array_api_version__ = _API_VERSIONS[-1]

__all__ = [
    "Device", "Error", "Session", "SessionLost", "Stats", "Tensor", "__array_api_version__", "blas", "connect",
    "custom_vjp", "debug_nans", "distributed", "elem", "emath", "errors", "fetch", "fetch_async", "fft", "from_dlpack",
    "from_proto", "get_variable", "grad", "indexing", "jit", "lib", "linalg", "load", "make_loop", "nn", "optim",
    "profile", "random", "regularization_loss", "save", "special", "stop_gradient", "trainable_variables",
    "value_and_grad", "while_loop",
]
__all__ += _numpy.__all__

_pickles.name_publicly(
    _sys.modules[__name__], nn, optim, distributed, random, linalg, fft, special, indexing, blas, elem, emath,
    lib.stride_tricks,
)
if not _typing.TYPE_CHECKING:  # A checker would take any misspelt name for one of these.
    __getattr__ = _pickles.unlisted
