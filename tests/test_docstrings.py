"""`help` has something to say of every public name."""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_nu as tn

PACKAGES = ["", ".linalg", ".course", ".models", ".show.plots", ".nn"]
PACKAGES += [f".nn.{name}" for name in ("functional", "init", "distributed", "optim", "optim.lr_scheduler")]


def members(kind):
    """Its public methods and properties. A layer's own docstring says what its `forward` does."""
    found = {name: getattr(kind, name, None) for name in dir(kind) if name[0] != "_" and name != "forward"}
    return {name: x for name, x in found.items() if callable(x) or isinstance(x, property)}


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_name_has_a_docstring(package):
    module = importlib.import_module(f"tinygrad_nu{package}")
    public = {name: getattr(module, name) for name in module.__all__}
    missing = [name for name, x in public.items() if not x.__doc__]
    for kind in filter(inspect.isclass, public.values()):
        missing += [f"{kind.__name__}.{name}" for name, x in members(kind).items() if not inspect.getdoc(x)]
    assert missing == []


def test_a_method_has_its_ops_formula():
    assert "(x - mean)^2" in tn.Value.var.__doc__


def test_the_package_imports_where_python_drops_docstrings():
    command = [sys.executable, "-B", "-OO", "-c", "import tinygrad_nu"]
    subprocess.run(command, cwd=Path(__file__).parent.parent, check=True)
