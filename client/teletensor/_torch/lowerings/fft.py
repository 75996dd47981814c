"""Fourier transforms. PyTorch's `scaling` is 0, 1 or 2 for a division by nothing, the root of the size, or the size."""

from teletensor._core.tensor import Tensor
from teletensor._ops import fft
from teletensor._torch.lowering import lowering
from teletensor._torch.private import aten

_FORWARD: tuple[fft.Norm, ...] = ("backward", "ortho", "forward")
_INVERSE = _FORWARD[::-1]


@lowering(aten._fft_c2c.default)
def complex_to_complex(x: Tensor, dims: list[int], scaling: int, forward: bool) -> Tensor:
    if not dims:
        return x
    return fft.fftn(x, None, dims, _FORWARD[scaling]) if forward else fft.ifftn(x, None, dims, _INVERSE[scaling])


@lowering(aten._fft_r2c.default)
def real_to_complex(x: Tensor, dims: list[int], scaling: int, onesided: bool) -> Tensor:
    return (fft.rfftn if onesided else fft.fftn)(x, None, dims, _FORWARD[scaling])


@lowering(aten._fft_c2r.default)
def complex_to_real(x: Tensor, dims: list[int], scaling: int, last_length: int) -> Tensor:
    return fft.irfftn(x, [*(x.shape[dim] for dim in dims[:-1]), last_length], dims, _INVERSE[scaling])
