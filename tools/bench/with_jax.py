"""The workloads in JAX: the whole step under `jit`, with the weights and the optimizer's state donated."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special

from .inference import GaussianProcess, Hamiltonian, Library
from .networks import Recurrent, ResNet, Unit, Weights
from .numpy_style import BETAS, EPS, Model, Parameters, Tensor, inputs_first
from .workloads import LEARNING_RATES, Entry, Training

LIBRARY = Library(
    jnp,
    jnp.asarray,
    jax.scipy.special.gammaln,
    jnp.linalg.cholesky,
    partial(jax.scipy.linalg.solve_triangular, lower=True),
    jax.grad,
    jax.lax.scan,
)


class JaxModel(Model):
    xp = jnp
    relu = staticmethod(jax.nn.relu)
    sigmoid = staticmethod(jax.nn.sigmoid)
    softmax = staticmethod(jax.nn.softmax)
    log_softmax = staticmethod(jax.nn.log_softmax)

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        axes = x.ndim - 2
        return jax.lax.conv(x, weight, (1,) * axes, "VALID") + bias.reshape(-1, *[1] * axes)

    def loss(self, parameters: Parameters, x: Tensor, y: Tensor) -> Tensor:
        if isinstance(self.workload, GaussianProcess):
            return self.workload.loss(LIBRARY, parameters)(x, y)
        if isinstance(self.workload, Recurrent):
            features = _lstm(parameters, parameters["embedding.weight"][x])
        elif isinstance(self.workload, ResNet):
            features = _resnet(self.workload, parameters, x)
        else:
            return super().loss(parameters, x, y)
        return self.cross_entropy(self._linear(features, parameters, "head"), y.reshape(-1))


def _lstm(parameters: Parameters, x: Tensor) -> Tensor:
    """(steps, batch, embedding) to (steps * batch, hidden). The input's product is outside the loop."""
    w_ih, w_hh, b_ih, b_hh = (
        parameters[f"lstm.{name}_l0"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )

    def cell(state: tuple[Tensor, Tensor], from_x: Tensor) -> Any:
        h, c = state
        i, f, g, o = jnp.split(from_x + h @ w_hh, 4, axis=-1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros((x.shape[1], len(w_hh)))
    _, states = jax.lax.scan(cell, (zeros, zeros), x @ w_ih + (b_ih + b_hh))
    return states.reshape(-1, len(w_hh))


def _resnet(workload: ResNet, parameters: Parameters, images: Tensor) -> Tensor:
    """Channels come last, as XLA prefers. BatchNorm is spared its running statistics."""

    def apply(unit: Unit, x: Tensor) -> Tensor:
        filters, padding = parameters[f"{unit.name}.weight"], [(unit.kernel // 2,) * 2] * 2
        x = jax.lax.conv_general_dilated(
            x, filters, (unit.stride,) * 2, padding, dimension_numbers=("NHWC", "OIHW", "NHWC")
        )
        x = jax.nn.standardize(x, axis=(0, 1, 2), epsilon=1e-5)
        return x * parameters[f"{unit.name}.norm.weight"] + parameters[f"{unit.name}.norm.bias"]

    x = jax.nn.relu(apply(workload.stem, images.transpose(0, 2, 3, 1)))
    for first, second, shortcut in workload.residual_blocks():
        x = jax.nn.relu(apply(second, jax.nn.relu(apply(first, x))) + (apply(shortcut, x) if shortcut else x))
    return x.mean(axis=(1, 2))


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


def enter(workload: Training | Hamiltonian, weights: Weights) -> Entry:
    if isinstance(workload, Hamiltonian):
        return Entry(workload.step(LIBRARY, weights, jax.jit), jnp.asarray)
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
