"""`numpy.emath`."""

__all__: list[str] = []
