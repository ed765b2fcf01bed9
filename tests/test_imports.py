"""Imports point one way, and importing the package loads nothing heavy."""

import ast
import importlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {  # besides itself and the engine
    "engine": set(),
    "ir": set(),
    "transforms": {"ir"},
    "check": {"ir", "transforms", "show"},
    "show": {"ir", "transforms"},
    "compiler.loops": {"ir"},  # so loops know nothing of C, or of jit
    "compiler": {"ir", "transforms", "compiler.loops"},
    "nn": {"transforms"},
    "models": {"nn", "transforms", "compiler"},
    "exporting": {"models", "nn", "compiler", "compiler.loops", "transforms", "ir"},
    "tools": {"exporting", "models", "nn", "check", "show", "compiler", "transforms", "ir"},
    "course": {"tools"},  # the public door to the grader
}
PEERS = {"torch", "jax", "autograd", "mygrad", "transformers"}


def part_of(module):
    folders = module.split(".")[1:]
    return next((part for n in (2, 1) if (part := ".".join(folders[:n])) in MAY_IMPORT), "engine")


def sources():
    """Each module's name and file. Symbolic links are not followed, so each comes once."""
    for folder in ("tinygrad_nu", "nn", "models", "tools"):
        for path in sorted((ROOT / folder).rglob("[!0-9]*.py")):  # the numbered lessons are users' programs
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            yield (name if folder == "tinygrad_nu" else f"tinygrad_nu.{name}"), path


def imports(name, text):
    """Every name that the text imports, in full, also inside functions."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name(
                "." * node.level + (node.module or ""), name.rpartition(".")[0]
            )
            yield from (f"{base}.{alias.name}" for alias in node.names)


def wrong_imports(name, text):
    allowed = {"engine", part_of(name), *MAY_IMPORT[part_of(name)]}
    return [
        f"{name} imports {target}"
        for target in imports(name, text)
        if (target.startswith("tinygrad_nu.") and part_of(target) not in allowed)
        or (target.partition(".")[0] in PEERS and not name.startswith("tinygrad_nu.tools.bench."))
    ]


def test_imports_point_one_way():
    inner = [(name, path) for name, path in sources() if name != "tinygrad_nu.__init__"]
    assert {part_of(name) for name, _ in inner} == set(MAY_IMPORT)
    assert [fault for name, path in inner for fault in wrong_imports(name, path.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tinygrad_nu.value", "from . import nn"),
        ("tinygrad_nu.ops.logic", "def f():\n    from ..show.graph.drawing import draw"),
        ("tinygrad_nu.compiler.loops.lowering", "from ..c.syntax import c_type"),
        ("tinygrad_nu.ir.passes", "from ..compiler.loops import views"),
        ("tinygrad_nu.nn.__init__", "import tinygrad_nu.models"),
        ("tinygrad_nu.models.base", "import torch.nn"),
    ],
)
def test_a_wrong_import_is_noticed(name, text):
    assert len(wrong_imports(name, text)) == 1


def test_importing_the_package_loads_numpy_and_nothing_else_heavy():
    script = "import sys; before = set(sys.modules); import tinygrad_nu; "
    script += "print(*(module.__name__ for name, module in sys.modules.items() if name not in before))"
    run = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    loaded = run.stdout.split()
    packages = {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names
    assert {name for name in packages if "cython" not in name and name[0] != "_"} == {"numpy", "tinygrad_nu"}
    assert {part_of(name) for name in loaded if name.startswith("tinygrad_nu")} == {
        "engine",
        "ir",
        "transforms",
        "nn",
    }


@pytest.mark.parametrize("package", ["", ".ops", ".nn", ".nn.optim", ".nn.functional", ".nn.init", ".models"])
def test_every_public_name_exists(package):
    module = importlib.import_module(f"tinygrad_nu{package}")
    assert [name for name in module.__all__ if not hasattr(module, name)] == []
