"""Importing this module registers the PyTorch device `"teletensor"`, whose tensors are on a server."""

import sys as _sys

from teletensor._pickles import name_publicly as _name_publicly
from teletensor._torch.devices import device
from teletensor._torch.storage import from_torch, to_torch

__all__ = ["device", "from_torch", "to_torch"]

_name_publicly(_sys.modules[__name__])
