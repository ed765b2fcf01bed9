"""The intermediate representation: a tracer, the program that it writes, passes over it, and its NumPy."""

__all__: list[str] = []
