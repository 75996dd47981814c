"""New tensors."""

__all__: list[str] = []
