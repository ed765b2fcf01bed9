"""Keeps old pickles loading. Pickle stores the module that defined a function or class, and some have moved.

This module stands in for each of those, and finds a name where users do.
"""

import importlib
import sys
from typing import Any

_OLD_MODULES = (
    "modes", "places", "randomness", "check.checker", "check.grading", "compiler.compiled", "show.drawing",
    "show.stepping", "ops.products",
)  # fmt: skip
_CLASSES = {"Compiled": "tinygrad_nu.compiler", "Source": "tinygrad_nu.support.provenance"}  # not in `tn`


def __getattr__(name: str) -> Any:
    if name not in _CLASSES and name not in sys.modules["tinygrad_nu"].__all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(_CLASSES.get(name, "tinygrad_nu")), name)


def install() -> None:
    sys.modules.update({f"tinygrad_nu.{name}": sys.modules[__name__] for name in _OLD_MODULES})
