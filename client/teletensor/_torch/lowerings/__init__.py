"""Aten's ops in terms of ours: one module for each family, in which each lowering and recipe registers itself."""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
