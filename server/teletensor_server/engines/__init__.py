"""The libraries that compute, each behind the same `Engine` boundary."""

import importlib.util
import os
import re
from collections.abc import Callable
from functools import partial

from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_server.engines.base import Engine


def prepare_engine(device: str, threads: int, *, allow_tf32: bool = False) -> Callable[[], Engine]:
    """Do all that survives a fork, and return what does the rest. PyTorch is imported only if a device needs it."""
    if device == "cpu":
        from teletensor_server.engines.numpy import NumpyEngine

        return _ready(NumpyEngine(threads))
    if not re.fullmatch(r"torch-cpu|cuda:[0-9]{1,3}", device):
        raise InvalidArgument(f"there is no device {quote(device)}; choose cpu, torch-cpu or cuda:N")
    if importlib.util.find_spec("torch") is None:
        raise InvalidArgument(f"the device {device} needs PyTorch: install teletensor with its [torch] extra")
    # Or PyTorch would compile some kernels with Triton as it goes, for which a server may well lack a C compiler.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
    from teletensor_server.engines.torch import TorchEngine
    from teletensor_server.engines.torch.cuda import CudaEngine

    if device == "torch-cpu":
        return _ready(TorchEngine(device, threads))
    return partial(CudaEngine, device, threads, allow_tf32=allow_tf32)


def _ready(engine: Engine) -> Callable[[], Engine]:
    return lambda: engine
