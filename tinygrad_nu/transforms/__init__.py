"""Transforms take a function and return a function, in the style of JAX."""

from .derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp

__all__ = ["grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp"]
