"""A function and its gradient as NumPy source."""

from ...support.moved_modules import moved_name as __getattr__  # noqa: F401 (old pickles find to_source here)

__all__: list[str] = []
