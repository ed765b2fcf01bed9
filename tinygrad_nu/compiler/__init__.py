"""`tn.jit`: trace a function to a program, simplify that, and run it as C or as generated NumPy."""

from .frontend.compiled import Compiled, jit

__all__ = ["Compiled", "jit"]
