"""The training loop behind the trainers, and the jobs that it runs."""

__all__: list[str] = []
