"""Readers of the graph that show it: pictures, the backward pass as steps and as source, and plots."""

__all__: list[str] = []
