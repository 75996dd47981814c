"""The ufuncs as objects."""

__all__: list[str] = []
