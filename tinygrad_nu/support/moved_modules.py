"""Keeps old pickles loading. Pickle stores the module that defined a function or class, and some have moved.

An old module that is gone is imported as an empty one. Either way, a public name that it no longer defines
is looked up where users find it.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_OLD_MODULES = {
    f"tinygrad_nu.{name}"
    for name in (
        "modes", "places", "randomness", "check.checker", "check.grading", "compiler.compiled",
        "show.drawing", "show.stepping", "ops.activations", "ops.arithmetic", "ops.contraction", "ops.copies",
        "ops.elementary", "ops.indexing", "ops.logic", "ops.normalization", "ops.products", "ops.reductions",
        "ops.shapes", "ops.sliding",
    )
}  # fmt: skip
_CLASSES = {"Compiled": "tinygrad_nu.compiler", "Source": "tinygrad_nu.support.provenance"}  # not in `tn`


def moved_name(name: str) -> Any:
    """The `__getattr__` of a module that old pickles name."""
    if name not in _CLASSES and name not in sys.modules["tinygrad_nu"].__all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(_CLASSES.get(name, "tinygrad_nu")), name)


class _Importer:
    """It comes last in `sys.meta_path`, so it is asked only for modules that have no file."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _OLD_MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = moved_name


def install() -> None:
    sys.meta_path.append(importer := _Importer())
    for name in _OLD_MODULES.intersection(sys.modules):
        importer.exec_module(sys.modules[name])
