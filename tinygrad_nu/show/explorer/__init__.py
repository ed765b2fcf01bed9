"""A web page for browsing a graph and stepping through its backward pass."""

from ...support.moved_modules import moved_name as __getattr__  # noqa: F401 (old pickles find explore here)

__all__: list[str] = []
