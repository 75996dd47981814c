"""Functions that call a Python function."""

__all__: list[str] = []
