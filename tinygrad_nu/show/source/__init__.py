"""A function and its gradient as NumPy source."""

from .gradient_program import to_source

__all__ = ["to_source"]
