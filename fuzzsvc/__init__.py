"""Finds the programs that PaddlePaddle's predictor gets wrong when oneDNN is on."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzzsvc.api import check

__all__ = ["check"]


def __getattr__(name: str) -> Any:
    """On first use, so that importing any module does not import them all."""
    if name == "check":
        from fuzzsvc.api import check

        return check
    raise AttributeError(f"module 'fuzzsvc' has no attribute {name!r}")
