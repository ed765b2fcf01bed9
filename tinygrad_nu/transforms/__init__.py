"""Transforms take a function and return a function, in the style of JAX."""

from .batching import vmap
from .derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp
from .rematerialization import remat
from .scanning import scan

__all__ = ["grad", "hessian", "jacobian", "jvp", "remat", "scan", "value_and_grad", "vjp", "vmap"]
