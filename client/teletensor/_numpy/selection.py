"""Taking and putting."""

__all__: list[str] = []
