"""Fusion: element-wise ops on large `cpu` tensors wait for each other, and then run block by block, in cache.

By then the client's releases have shown which results nobody holds, and those are never built.
"""
