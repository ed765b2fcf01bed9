"""Ready-made models."""

from .transformer import MiniTransformer

__all__ = ["MiniTransformer"]
