"""Tensor autodiff that you can read, see and compile."""

from .value import Value  # isort: skip (everything else is built on it)

from . import allocator, models, nn
from . import ops as ops
from . import protocols as protocols
from .backward import gradients
from .modes import no_grad
from .operation import Op, op
from .ops import *  # noqa: F403
from .randomness import rand, randn, seed
from .transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp

__version__ = "0.1.0"
__all__ = [
    "models", "nn", "Op", "Value", "no_grad", "op", "rand", "randn", "seed",
    "grad", "gradients", "hessian", "jacobian", "jvp", "value_and_grad", "vjp",
]  # fmt: skip
__all__ += ops.__all__

allocator.keep_freed_pages()
