"""Tensors outside Teletensor: in NumPy's hands, through DLPack, in files and as text."""
