"""What the classifiers of signals and of images share: labels, the loss and probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import nn, ops
from ..nn.checks import require
from ..support.dtypes import Array, Shape
from ..value import Value, as_value
from .base import Model, evaluating


class Classifier(Model):
    """A model whose output is a logit for each of `labels`. It standardises each channel of its input."""

    labels: list[str]
    input_mean: Value
    input_std: Value

    @property
    def input_shape(self) -> Shape:
        """Of one example, channels first."""
        raise NotImplementedError

    def _set_labels(self, classes: int | Sequence[str]) -> None:
        self.labels = [
            str(label) for label in (range(classes) if isinstance(classes, int | np.integer) else classes)
        ]
        require(
            len(set(self.labels)) == len(self.labels) > 1, "a classifier needs two or more distinct classes"
        )

    def _fit_scaling(self, examples: Value) -> None:
        x = examples.numpy().reshape(-1, *self.input_shape)
        axes = (0, *range(2, x.ndim))
        std = x.std(axes, np.float64, keepdims=True)[0]
        self.input_mean.data = x.mean(axes, np.float64, keepdims=True)[0]
        self.input_std.data = np.where(std > 0, std, 1)

    def loss(self, x: Any, y: Any) -> Value:
        """The mean cross-entropy per example; y holds each one's index in `labels`."""
        logits, y = self(x), as_value(y)
        return nn.functional.cross_entropy(logits, y.reshape(()) if logits.ndim == y.size == 1 else y)

    def predict(self, x: Any) -> Array:
        """The probability of each of `labels`."""
        with evaluating(self):
            return np.array(ops.softmax(self(x)))
