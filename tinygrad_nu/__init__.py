"""Tensor autodiff that you can read, see and compile."""

from .value import Value  # isort: skip (everything else is built on it)

import importlib
import os
from typing import TYPE_CHECKING, Any

# Git for Windows checks out the links to nn/, models/ and tools/ as text files. The folders are one level up.
if os.path.isfile(os.path.join(__path__[0], "nn")):
    __path__.append(os.path.dirname(__path__[0]))

from . import linalg, nn
from . import ops as ops
from . import transforms as transforms
from .backward import gradients
from .operation import Op, op
from .ops import *  # noqa: F403
from .ops import round as round  # not in `__all__`, where `import *` would hide Python's own
from .ops.composition import composite
from .support import interpreter, method_docs, moved_modules, pytorch_methods
from .support.modes import no_grad
from .support.randomness import categorical, rand, randint, randn, seed
from .transforms import *  # noqa: F403

__version__ = "0.1.0"
__all__ = [
    "linalg", "models", "nn", "plots", "Op", "Value", "composite", "no_grad", "op",
    "categorical", "rand", "randint", "randn", "seed", "gradients",
    "check_backward", "compare_gradients", "detect_nans", "gradcheck",
    "draw", "explore", "steps", "to_source", "jit", "export",
]  # fmt: skip
__all__ += ops.__all__
__all__ += transforms.__all__

# The graph's readers load on first use, which keeps `import tinygrad_nu` quick.
_MODULES = {"models": ".models", "plots": ".show.plots"}
_FUNCTIONS = {
    **dict.fromkeys(["check_backward", "compare_gradients", "detect_nans", "gradcheck"], ".check"),
    "draw": ".show.graph.drawing",
    "explore": ".show.explorer",
    "steps": ".show.steps",
    "to_source": ".show.source",
    "jit": ".compiler",
    "export": ".exporting",
}

# What PyTorch's users look for here.
_ELSEWHERE = {
    "tensor": "tn.Value", "Tensor": "tn.Value", "from_numpy": "tn.Value", "cat": "tn.concatenate",
    "optim": "nn.optim", "save": "nn.save", "load": "nn.load", "manual_seed": "tn.seed", "compile": "tn.jit",
    "stop_gradient": "x.detach()", "checkpoint": "tn.remat",
    **{name: f"tn.Value(np.{name}(...))" for name in ("zeros", "ones", "full", "arange", "eye", "linspace")},
}  # fmt: skip

if TYPE_CHECKING:
    from . import models
    from .check import check_backward, compare_gradients, detect_nans, gradcheck
    from .compiler import jit
    from .exporting import export
    from .show import plots
    from .show.explorer import explore
    from .show.graph.drawing import draw
    from .show.source import to_source
    from .show.steps import steps
else:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return importlib.import_module(_MODULES[name], __name__)
        if name in _FUNCTIONS:
            return getattr(importlib.import_module(_FUNCTIONS[name], __name__), name)
        fix = f": use {_ELSEWHERE[name]}" if name in _ELSEWHERE else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{fix}")

    def __dir__() -> list[str]:
        return __all__


interpreter.keep_freed_pages()
method_docs.document(Value, ops)
moved_modules.install()
pytorch_methods.suggest_on(Value)
