"""The files that `tinygrad-nu exercise start` hands out, as they are. The grader runs their forwards."""

__all__: list[str] = []
