"""Op declarations, validity filters and the program builder."""

# The catalog imports the rest of this package, so no part of it can import the catalog first.
from fuzzsvc.ops import catalog

__all__ = ["catalog"]
