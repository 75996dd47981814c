"""Stacking, splitting, inserting and deleting."""

__all__: list[str] = []
