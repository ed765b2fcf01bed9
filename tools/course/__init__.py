"""The course: its lessons as scripts, and their notebooks."""

__all__: list[str] = []
