"""Lets einops take tensors, if it is installed. It finds a backend by its base class."""

import importlib.util

from teletensor._core.tensor import Tensor

if importlib.util.find_spec("einops"):
    from einops._backends import NumpyBackend

    class Backend(NumpyBackend):
        """NumPy's functions stay on the server."""

        framework_name = "teletensor"

        def is_appropriate_type(self, tensor: object) -> bool:
            return isinstance(tensor, Tensor)
