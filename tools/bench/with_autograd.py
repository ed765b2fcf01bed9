"""The workloads in HIPS autograd."""

import autograd
import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from .networks import Classifier, Transformer, Weights
from .numpy_style import InPlaceOptimizer, Model, Tensor, inputs_first
from .workloads import Entry


class AutogradModel(Model):
    """`getval` keeps a mask or a shift out of the trace, as neither needs a gradient."""

    xp = anp

    def relu(self, x: Tensor) -> Tensor:
        return x * (getval(x) > 0)

    def sigmoid(self, x: Tensor) -> Tensor:
        return 1 / (1 + anp.exp(-x))

    def softmax(self, x: Tensor) -> Tensor:
        weights = anp.exp(x - getval(x).max(axis=-1, keepdims=True))
        return weights / anp.sum(weights, axis=-1, keepdims=True)

    def log_softmax(self, x: Tensor) -> Tensor:
        shifted = x - getval(x).max(axis=-1, keepdims=True)
        return shifted - anp.log(anp.sum(anp.exp(shifted), axis=-1, keepdims=True))


def enter(workload: Classifier | Transformer, weights: Weights) -> Entry:
    optimizer = InPlaceOptimizer(workload.optimizer, inputs_first(weights))
    loss_and_gradients = autograd.value_and_grad(AutogradModel(workload).loss)

    def step(x: Tensor, y: Tensor) -> Tensor:
        loss, gradients = loss_and_gradients(optimizer.weights, x, y)
        optimizer.step(gradients)
        return loss

    return Entry(step, np.asarray)
