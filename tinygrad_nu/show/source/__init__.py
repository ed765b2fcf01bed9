"""A function and its gradient as NumPy source."""

__all__: list[str] = []
