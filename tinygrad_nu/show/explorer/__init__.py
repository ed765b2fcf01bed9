"""A web page for browsing a graph and stepping through its backward pass."""

from .page import explore

__all__ = ["explore"]
