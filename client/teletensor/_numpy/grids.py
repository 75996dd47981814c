"""Grids and sets of indexes."""

__all__: list[str] = []
