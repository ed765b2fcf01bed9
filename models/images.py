"""A convolutional network for images."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .. import nn, ops
from ..nn.checks import cast_like, mistake, require, require_sizes
from ..support.dtypes import Shape
from ..value import Value, as_value
from .classifier import Classifier

MOST_POSITIONS = 64  # in the feature map that the dense layer reads


def _stages(size: Sequence[int], width: int) -> tuple[list[int], int]:
    """The filters of each convolution, and the number of features after the last.

    >>> _stages((28, 28), 32), _stages((64, 48), 32)
    (([32, 64], 3136), ([32, 64, 128], 6144))
    """
    filters, rows, columns = [width, 2 * width], size[0] // 4, size[1] // 4
    while rows * columns > MOST_POSITIONS and min(rows, columns) > 1:
        filters, rows, columns = [*filters, 4 * width], rows // 2, columns // 2
    return filters, filters[-1] * rows * columns


class ImageClassifier(Classifier):
    """Images (channels, *size) to class logits, trained by AdamW on the cross-entropy.

    Each stage is a 3x3 convolution, BatchNorm, max pooling by 2 and ReLU. The first two have `width` and
    2 `width` filters, and more of 4 `width` follow until at most 64 positions are left. Then come a dense
    layer of 4 `width`, dropout and a linear layer. `size` is (rows, columns), and `classes` is their number
    or a list of their labels.
    """

    def __init__(
        self,
        channels: int,
        size: Sequence[int],
        classes: int | Sequence[str],
        width: int = 32,
        lr: float = 0.003,
        *,
        dropout: float = 0.2,
        dtype: DTypeLike = np.float32,
        backend: str | None = None,
    ) -> None:
        require(np.shape(size) == (2,), f"size is (rows, columns), as in (28, 28), not {size}")
        require_sizes(channels=channels, rows=size[0], columns=size[1], width=width)
        require(min(size) >= 4, f"pooling twice needs images of 4 x 4 or more, not {size[0]} x {size[1]}")
        self._set_labels(classes)
        self.channels, self.size, self.backend = channels, (int(size[0]), int(size[1])), backend
        self._settings = {"channels": channels, "size": list(self.size), "classes": self.labels}
        self._settings |= {"width": width, "lr": lr, "dropout": dropout, "dtype": np.dtype(dtype).name}

        filters, features = _stages(self.size, width)
        self.input_mean = nn.Buffer(np.zeros((channels, 1, 1), dtype))
        self.input_std = nn.Buffer(np.ones((channels, 1, 1), dtype))
        self.stages = [Stage(inputs, outputs, dtype) for inputs, outputs in pairwise([channels, *filters])]
        self.dense = nn.Linear(features, 4 * width, dtype=dtype)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(4 * width, len(self.labels), dtype=dtype)
        self.optimizer = nn.optim.AdamW(self.parameters(), lr)

    @property
    def input_shape(self) -> Shape:
        return (self.channels, *self.size)

    def scale_inputs_like(self, x: Any) -> Self:
        """From now on, standardise each channel by its mean and standard deviation in these images."""
        self._fit_scaling(self._as_images(x))
        return self

    def forward(self, x: Any) -> Value:
        """One image to logits (classes,), or a batch to (N, classes)."""
        images = self._as_images(x)
        x = (images.reshape(-1, *self.input_shape) - self.input_mean) / self.input_std
        for stage in self.stages:
            x = stage(x)
        x = self.dropout(ops.relu(self.dense(x.reshape(x.shape[0], -1))))
        return as_value(self.head(x)).reshape(*images.shape[:-3], len(self.labels))

    def _as_images(self, x: Any) -> Value:
        images = cast_like(x, self.input_mean)
        if images.ndim > 4 or images.shape[-3:] != self.input_shape:
            raise mistake(
                f"x {images.shape} must be one image {self.input_shape} with its channels first, or a batch. "
                "np.moveaxis(x, -1, -3) brings channels forward, and x[..., None, :, :] adds a grey one"
            )
        return images

    @staticmethod
    def _size(config: dict[str, Any]) -> int:
        channels, width, classes = config["channels"], config["width"], config["classes"]
        filters, features = _stages(config["size"], width)
        stages = sum((9 * inputs + 4) * outputs + 1 for inputs, outputs in pairwise([channels, *filters]))
        head = (4 * width + 1) * (len(classes) if isinstance(classes, Sequence) else classes)
        return int(2 * channels + stages + (features + 1) * 4 * width + head)


class Stage(nn.Module):
    """(N, inputs, H, W) to (N, outputs, H // 2, W // 2)"""

    def __init__(self, inputs: int, outputs: int, dtype: DTypeLike) -> None:
        self.convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False, dtype=dtype)
        self.norm = nn.BatchNorm2d(outputs, dtype=dtype)
        self.pool = nn.MaxPool2d(2)

    def forward(self, x: Value) -> Value:
        # ReLU commutes with a maximum, and after it has a quarter of the work.
        return ops.relu(self.pool(self.norm(self.convolution(x))))
