"""Tensors and sessions, and the one path from a call to the wire."""
