"""What `debug_nans` needs of the device: one site for each aten op, and a look into those that run on the CPU."""

import re
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from teletensor._torch import devices, fallback, private, storage
from teletensor._torch.private import Overload
from teletensor._transforms import nans
from teletensor._wire import sites
from teletensor_protocol.errors import NotANumber

_FRAME = re.compile(r'  File "(.*)", line (\d+)')
_SITE = "teletensor_site"

# Autograd then keeps the traceback of each node's forward op.
nans.companions.append(partial(torch.autograd.set_detect_anomaly, True, check_nan=False))


class _Thread(threading.local):
    site = 0


_thread = _Thread()


def as_one_op(route: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """A decomposition's lines may mask each other's NaNs, which the server allows only within one site."""
    outer = _thread.site
    try:
        _thread.site = outer or _gradient_site() or sites.current()
        return sites.run_as(_thread.site, lambda: route(*args, **kwargs))
    finally:
        _thread.site = outer


def _gradient_site() -> int:
    """That for the node which autograd is running, if its forward op ran within a block."""
    node = private.running_node()
    if node is None:
        return 0
    if _SITE not in node.metadata:
        frames = filter(None, map(_FRAME.match, reversed(node.metadata.get("traceback_", ()))))
        node.metadata[_SITE] = sites.of_gradient(sites.of_stack((frame[1], int(frame[2])) for frame in frames))
    site: int = node.metadata[_SITE]
    return site


def on_cpu(op: Overload, *args: Any, **kwargs: Any) -> Any:
    """`fallback.on_cpu`, whose results the server takes for uploads."""
    leaves = private.tree_leaves((args, kwargs)) if nans.debugged else []
    is_debugged = any(devices.ours(t.device).session in nans.debugged for t in filter(storage.is_ours, leaves))
    is_clean = is_debugged and not any(map(_has_nan, leaves))
    results = fallback.on_cpu(op, *args, **kwargs)
    if is_clean and any(map(_has_nan, private.tree_leaves(results))):
        raise NotANumber(f"{op}: made a NaN from operands that had none{sites.describe(sites.current())}")
    return results


def _has_nan(x: Any) -> bool:
    return bool(x.isnan().any()) if isinstance(x, torch.Tensor) else x != x
