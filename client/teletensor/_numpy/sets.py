"""Unique values and sets."""

__all__: list[str] = []
