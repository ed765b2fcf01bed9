"""The "c" back end: loops as C text, the toolchain that builds it, and the runtime that calls it."""

__all__: list[str] = []
