"""Tensors as Dask's chunks. Importing this package tells Dask about them."""

from teletensor._dask import backend, chunks  # noqa: F401
