"""Changes of shape and order."""

__all__: list[str] = []
