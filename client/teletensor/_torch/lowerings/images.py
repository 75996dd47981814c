"""The layout of images. PyTorch's layers give channels-last results for channels-last operands."""

import torch

from teletensor._core.tensor import Tensor
from teletensor._torch import strides

_FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def is_channels_last(x: Tensor) -> bool:
    """Not if the strides fit the ordinary layout as well."""
    if x.ndim not in _FORMATS or x.shape[1] == 1:
        return False
    order = strides.order_like(x)
    telling = [axis for axis in order if x.shape[axis] > 1]
    return telling != sorted(telling) and telling == [
        a for a in strides.order_like(x, _FORMATS[x.ndim]) if a in telling
    ]


def laid_out_like(x: Tensor, result: Tensor) -> Tensor:
    return strides.laid_out(result, strides.order_like(x, _FORMATS[x.ndim])) if is_channels_last(x) else result
