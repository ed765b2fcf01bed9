"""A web page for browsing a graph and stepping through its backward pass."""

__all__: list[str] = []
