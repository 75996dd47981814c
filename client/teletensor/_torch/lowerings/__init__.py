"""Aten's ops in terms of ours: one module for each family, in which each lowering and recipe registers itself."""

import importlib
import pkgutil

# The ops on lists are made from the lowerings of the others.
for _family in sorted(pkgutil.iter_modules(__path__), key=lambda family: family.name == "foreach"):
    importlib.import_module(f"{__name__}.{_family.name}")
