"""The workloads in MyGrad, with its own layers and losses, and without its guard on arrays."""

import mygrad
import numpy as np
from mygrad import nnet

from .networks import Classifier, Transformer, Weights
from .numpy_style import InPlaceOptimizer, Model, Tensor, inputs_first
from .workloads import Entry


class MyGradModel(Model):
    xp = mygrad
    relu = staticmethod(nnet.relu)
    sigmoid = staticmethod(nnet.sigmoid)
    softmax = staticmethod(nnet.softmax)
    cross_entropy = staticmethod(nnet.softmax_crossentropy)

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return nnet.conv_nd(x, weight, stride=1) + bias.reshape(-1, *[1] * (x.ndim - 2))

    def max_pool(self, x: Tensor, size: int) -> Tensor:
        return nnet.max_pool(x, (size,) * (x.ndim - 2), size)


def enter(workload: Classifier | Transformer, weights: Weights) -> Entry:
    mygrad.turn_memory_guarding_off()
    model = MyGradModel(workload)
    parameters = {name: mygrad.tensor(array) for name, array in inputs_first(weights).items()}
    optimizer = InPlaceOptimizer(workload.optimizer, {name: p.data for name, p in parameters.items()})

    def step(x: Tensor, y: Tensor) -> Tensor:
        loss = model.loss(parameters, x, y)
        loss.backward()
        optimizer.step({name: parameter.grad for name, parameter in parameters.items()})
        return loss

    return Entry(step, np.asarray)
