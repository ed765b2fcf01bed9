"""Reading users' files."""

__all__: list[str] = []
