"""A PyTorch device. Its tensors are PyTorch's own, whose storage is on a server, and aten's ops become ours."""

from teletensor._torch import autocast, backend, bulk, compiler, kernels, lowerings, patches, private

__all__ = ["autocast", "lowerings"]  # Importing them registers them.

private.set_up_device(backend)
private.set_up_compiler(compiler.backend)
kernels.register_all()
patches.apply_all()
bulk.apply_all()
