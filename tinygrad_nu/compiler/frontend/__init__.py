"""Calling a compiled function: sorting its arguments, guarding its traces, and choosing a back end."""

__all__: list[str] = []
