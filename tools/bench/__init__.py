"""Times training, inference and generation beside other frameworks, each in a process of its own."""

__all__: list[str] = []
