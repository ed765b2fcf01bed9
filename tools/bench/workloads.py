"""The table of what is timed, and the weights and batches that everyone gets."""

from collections.abc import Callable
from dataclasses import replace
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from ...support.dtypes import Array
from .forward_only import Pretrained, Product, Untrained
from .inference import GaussianProcess, Hamiltonian
from .networks import Batch, Classifier, Convolution, Dense, Recurrent, ResNet, Transformer, Weights

LEARNING_RATES = {"sgd": 0.1, "adam": 1e-3}  # large enough for a wrong update to show in the next loss
BATCHES = 32  # the timed steps go round these,
BATCH_BYTES = 16 << 20  # or round fewer, where so many would show in the peak memory

Network = Classifier | Transformer | Recurrent | ResNet
Training = Network | GaussianProcess
Workload = Training | Hamiltonian | Untrained | Pretrained | Product


class Entry(NamedTuple):
    """What a contestant brings to a workload."""

    step: Callable[[Any, Any], Any]  # inputs and targets in; trains, and returns the loss as a tensor
    tensor: Callable[[Array], Any]  # an array as the kind of tensor that `step` takes
    read: Callable[[Any], Any] = methodcaller("item")  # what `step` returns, as a loss or a list of tokens


_SINES = (1, 16), (Convolution(8, 5, "tanh", 4),), (Dense(16, "tanh"), Dense(2, "sigmoid"))
_IMAGES = (
    (1, 28, 28),
    (Convolution(8, 5, "relu", 2), Convolution(16, 5, "relu", 2)),
    (Dense(64, "relu"), Dense(10, "linear")),
)
_ODD_SIZES = (203,), (), (Dense(157, "relu"), Dense(83, "tanh"), Dense(11, "linear"))
_SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

WORKLOADS: dict[str, Workload] = {
    "cnn1": Classifier(1, *_SINES, "mse", "sgd"),
    "cnn64": Classifier(64, *_SINES, "mse", "sgd"),
    "char1": Transformer(1, vocabulary=65, context=32, width=64, heads=4, feed_forward=128, blocks=2),
    "char32": Transformer(32, vocabulary=65, context=32, width=64, heads=4, feed_forward=128, blocks=2),
    "word": Transformer(32, vocabulary=500, context=10, width=128, heads=8, feed_forward=512, blocks=1),
    "nano": Transformer(12, vocabulary=65, context=64, width=128, heads=4, feed_forward=512, blocks=4),
    "image": Classifier(64, *_IMAGES, "cross_entropy", "adam"),
    "mlp": Classifier(37, *_ODD_SIZES, "cross_entropy", "adam"),
}
ON_REQUEST: dict[str, Workload] = {
    "lstm": Recurrent(32, vocabulary=65, steps=128, embedding=64, hidden=128),
    "resnet": ResNet(32, size=32, channels=16, stages=3, blocks=1),
    "long": Transformer(2, vocabulary=65, context=1024, width=128, heads=4, feed_forward=512, blocks=2),
    "gp": GaussianProcess(points=100, features=4),
    "hmc": Hamiltonian(observations=200, features=5, leapfrogs=10),
    "generate": Untrained(prompt=8, tokens=56, vocabulary=65, context=64, width=128, heads=4, blocks=4),
    "distilgpt2": Pretrained(prompt=8, tokens=100, name="distilbert/distilgpt2"),
    "smollm2": Pretrained(prompt=8, tokens=100, name=_SMOLLM2, example_file="examples/llama.py"),
    "product": Product(rows=1024, depth=1024, columns=1024),
    "large": Transformer(64, vocabulary=65, context=256, width=384, heads=6, feed_forward=1536, blocks=6),
    "long2048": Transformer(4, vocabulary=65, context=2048, width=128, heads=4, feed_forward=512, blocks=4),
    "resnet224": ResNet(16, size=224, channels=16, stages=3, blocks=1),
}
EVERY_WORKLOAD = WORKLOADS | ON_REQUEST


def named(text: str) -> Workload:
    """A workload by its name, which changes of size may follow, as in `lstm:steps=30:batch=8`."""
    name, *changes = text.split(":")
    if name not in EVERY_WORKLOAD:
        raise ValueError(f"there is no workload called {name!r}: choose from {', '.join(EVERY_WORKLOAD)}")
    workload = EVERY_WORKLOAD[name]
    known = [field for field, setting in vars(workload).items() if isinstance(setting, int)]
    sizes: dict[str, Any] = {}
    for change in changes:
        field, _, size = change.partition("=")
        if field not in known or not size.isdecimal() or int(size) < 1:
            raise ValueError(
                f"{change!r} is not a size of {name}: set any of {', '.join(known)} to a whole number "
                f"above 0, as in {name}:{known[0]}=8"
            )
        sizes[field] = int(size)
    return replace(workload, **sizes)


def materials(workload: Workload) -> tuple[Weights, list[Batch]]:
    """The starting weights and the batches, the same in every process."""
    rng = np.random.default_rng(0)
    weights, first = workload.weights(rng), workload.example(rng)
    count = min(BATCHES, BATCH_BYTES // first[0].nbytes)
    return weights, [first, *(workload.example(rng) for _ in range(count - 1))]
