"""Averages and covariances."""

__all__: list[str] = []
