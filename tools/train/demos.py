"""The two demos: their data, their models and their training jobs."""

import numpy as np

from ... import models
from ...support.dtypes import Array
from ...support.randomness import seed as set_seed
from .jobs import Job, shuffled

SINE_LABELS = ["one cycle", "two cycles"]
TEST_SINES = 20  # per class
TEXT = (
    "the river wakes before the town. it slides under the old bridge, past the mill, and out to the grey "
    "sea. a heron waits by the reeds. the baker lights her oven, and warm bread fills the narrow street. "
    "when the bell rings, children run down to the water to race their paper boats until the sun goes home."
)
PROMPT = "the river "
CONTEXT = 32


def sines(per_class: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Noisy 16-point sines of one or two cycles, (2 * per_class, 16), and their one-hot classes."""
    classes = np.repeat([0, 1], per_class)
    clean = np.sin(2 * np.pi * (classes[:, None] + 1) * np.arange(16) / 16)
    return (clean + rng.normal(0, 0.15, clean.shape)).astype(np.float32), np.eye(2, dtype=np.float32)[classes]


def sine_network(lr: float = 0.005) -> models.ConvNet:
    """1x16 -> 8x12 -> 8x3 -> 24 -> 16 -> 2"""
    cnn = models.ConvNet(1, 16).add_conv1d(8, 5, "tanh", lr=lr).add_max_pool1d(4)
    return cnn.set_fc_head([24, (16, "tanh"), (2, "sigmoid")], lr=lr)


def text_model(vocab_size: int, lr: float = 0.005) -> models.MiniTransformer:
    return models.MiniTransformer(vocab_size, CONTEXT, d_model=64, heads=4, d_ff=128, layers=2, lr=lr)


def sine_job(epochs: int, lr: float, per_class: int, seed: int) -> Job:
    """One update per signal. The job's accuracy is over signals that it does not train on."""
    set_seed(seed)
    rng = np.random.default_rng(seed)
    (x, y), (test_x, test_y) = sines(per_class, rng), sines(TEST_SINES, rng)
    cnn, rows = sine_network(lr), shuffled(len(x), 1, seed)

    def batch(step: int) -> tuple[Array, Array]:
        [row] = rows(step)
        return x[row], y[row]

    def evaluate(thorough: bool) -> dict[str, float]:
        return {"test_accuracy": float(np.mean(cnn.predict(test_x).argmax(1) == test_y.argmax(1)))}

    return Job(cnn, epochs * len(x), batch, evaluate, epoch=len(x), notes={"labels": SINE_LABELS})


def text_job(epochs: int, lr: float, seed: int, batch_size: int = 1) -> tuple[Job, models.MiniTransformer]:
    """An epoch is every window of the text once, in a new order."""
    set_seed(seed)
    tokenizer = models.Tokenizer.fit(TEXT)
    model = text_model(tokenizer.vocab_size, lr)
    model.tokenizer = tokenizer
    windows = np.lib.stride_tricks.sliding_window_view(np.array(tokenizer.encode(TEXT)), CONTEXT + 1)
    rows, epoch = shuffled(len(windows), batch_size, seed), len(windows) // batch_size

    def batch(step: int) -> tuple[Array, Array]:
        chosen = windows[rows(step)]
        return chosen[:, :-1], chosen[:, 1:]

    return Job(model, epochs * epoch, batch, epoch=epoch), model
