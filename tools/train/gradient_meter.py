"""Each layer's mean gradient size, summed inside the training step and read now and then."""

import numpy as np

from ... import nn, ops
from ...show.layer_gradients import gradient_sizes
from ...value import Value

EAGER_INTERVAL = 25  # steps between measurements, where each op has Python's overhead


class GradientMeter:
    def __init__(self, model: nn.Module) -> None:
        self.model, self.is_due = model, True
        parameters = model.parameters()
        for parameter in parameters:
            parameter.grad = np.zeros(parameter.shape, parameter.dtype)
        self.layers = list(gradient_sizes(model))
        model.zero_grad()
        self.totals = Value(np.zeros(len(self.layers) + 1)).to(model.device)  # and last, the count

    def measure(self) -> None:
        """Part of the step, between `backward()` and clipping."""
        if self.is_due:
            sizes = gradient_sizes(self.model)
            zero = 0 * self.totals[-1]
            row = [*(sizes.get(layer, zero) for layer in self.layers), zero + 1]
            self.totals.data = self.totals + ops.stack(row)

    def read(self) -> dict[str, float]:
        """The means since the last reading."""
        *totals, count = self.totals.numpy().tolist()
        self.totals.data = np.zeros(self.totals.shape)
        return {layer: total / count for layer, total in zip(self.layers, totals)}
