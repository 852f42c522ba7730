"""The declared ops, one module per family. Importing this package declares them all."""

import importlib
import pkgutil

from fuzzsvc.ops.declaration import DECLARATIONS

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["DECLARATIONS"]
