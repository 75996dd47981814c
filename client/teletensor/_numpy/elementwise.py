"""Functions of each element that are no ufuncs."""

__all__: list[str] = []
