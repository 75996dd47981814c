"""`numpy.lib.stride_tricks`."""

__all__: list[str] = []
