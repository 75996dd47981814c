"""A PyTorch device. Its tensors are PyTorch's own, whose storage is on a server, and aten's ops become ours."""

from teletensor._torch import backend, kernels, lowerings, private  # noqa: F401  The lowerings register themselves.


def install() -> None:
    private.set_up_device(backend)
    kernels.register_all()
