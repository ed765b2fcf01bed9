"""The built-in exercises. Each is a starter and, below its marker, the grading, as docs/teaching.md says."""

__all__: list[str] = []
