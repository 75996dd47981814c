"""One array over many servers, with tensors as the chunks of Dask's arrays. It needs the extra `[dask]`."""

import sys as _sys

from teletensor._dask.chunks import to_remote
from teletensor._dask.plugin import Plugin, cluster
from teletensor._pickles import name_publicly as _name_publicly

__all__ = ["Plugin", "cluster", "to_remote"]

_name_publicly(_sys.modules[__name__])
