"""The workloads in JAX: the whole step under `jit`, with the weights and the optimizer's state donated."""

from typing import Any

import jax
import jax.numpy as jnp

from .numpy_style import BETAS, EPS, Model, Parameters, Tensor, inputs_first
from .workloads import LEARNING_RATES, Entry, Weights, Workload


class JaxModel(Model):
    xp = jnp
    relu = staticmethod(jax.nn.relu)
    sigmoid = staticmethod(jax.nn.sigmoid)
    softmax = staticmethod(jax.nn.softmax)
    log_softmax = staticmethod(jax.nn.log_softmax)

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        axes = x.ndim - 2
        return jax.lax.conv(x, weight, (1,) * axes, "VALID") + bias.reshape(-1, *[1] * axes)


def _sgd(parameters: Parameters, gradients: Parameters, state: Any) -> tuple[Parameters, Any]:
    return jax.tree.map(lambda w, g: w - LEARNING_RATES["sgd"] * g, parameters, gradients), state


def _adam(parameters: Parameters, gradients: Parameters, state: Any) -> tuple[Parameters, Any]:
    t, m, v = state
    t += 1
    m = jax.tree.map(lambda m, g: BETAS[0] * m + (1 - BETAS[0]) * g, m, gradients)
    v = jax.tree.map(lambda v, g: BETAS[1] * v + (1 - BETAS[1]) * g * g, v, gradients)
    root = jnp.sqrt(1 - BETAS[1] ** t)
    rate = LEARNING_RATES["adam"] * root / (1 - BETAS[0] ** t)
    updated = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + EPS * root), parameters, m, v)
    return updated, (t, m, v)


def enter(workload: Workload, weights: Weights) -> Entry:
    model, parameters = JaxModel(workload), jax.tree.map(jnp.array, inputs_first(weights))
    update = _sgd if workload.optimizer == "sgd" else _adam
    state: Any = None
    if workload.optimizer == "adam":
        state = jnp.zeros((), jnp.float32), *(jax.tree.map(jnp.zeros_like, parameters) for _ in "mv")

    def pure_step(parameters: Parameters, state: Any, x: Tensor, y: Tensor) -> Any:
        loss, gradients = jax.value_and_grad(model.loss)(parameters, x, y)
        return loss, *update(parameters, gradients, state)

    compiled = jax.jit(pure_step, donate_argnums=(0, 1))

    def step(x: Tensor, y: Tensor) -> Tensor:
        nonlocal parameters, state
        loss, parameters, state = compiled(parameters, state, x, y)
        return loss

    return Entry(step, jnp.asarray)
