"""From a program to scheduled loops over memory. Nothing here knows C."""

__all__: list[str] = []
