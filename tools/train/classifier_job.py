"""From files of labelled signals to a training job, and from a file to a trained model's input."""

import hashlib
import json
import unicodedata
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import models
from ...support.dtypes import Array
from ...support.randomness import seed as set_seed
from ..data.number_formats import number
from ..data.signal_files import Layout, Signals, read_signals
from ..messages import listed, note
from .jobs import Job, Recipe, require_room, shuffled


@dataclass(frozen=True, kw_only=True)
class SignalRecipe(Recipe):
    channels: int = 0  # 0 leaves it to the file
    width: int = 32


DEFAULT = SignalRecipe(steps=1500, batch=32, lr=0.01, warmup=0.0, beta2=0.999, weight_decay=0.01, holdout=0.2)


def classifier_job(path: Path, test: Path | None, layout: Layout, recipe: SignalRecipe) -> Job:
    """The recipe holds out a fraction of each class, which is the test data unless there is a `test` file."""
    signals = read_signals(path, layout)
    assert signals.labels is not None
    x, classes = _with_channels(signals.samples, recipe.channels, path), _classes(signals.labels, path)
    y = class_ids(signals.labels, classes, path)
    held = _held_out(y, recipe, path)
    x, y, test_x, test_y = x[~held], y[~held], x[held], y[held]
    if test:
        test_x, test_y = _test_data(test, layout, x.shape[1:], signals.names, classes)
    _, channels, length = x.shape
    note(f"{len(x):,} signals to train on and {len(test_x):,} to test, each {channels} x {length:,}")
    note(f"{len(classes):,} classes: {listed(classes)}")

    size = min(recipe.batch, len(x))
    settings: dict[str, Any] = {
        "channels": channels,
        "length": length,
        "classes": classes,
        "width": recipe.width,
    }
    activations = size * (length * (7 * channels + 12 * recipe.width) + 4 * len(classes))
    require_room(models.SignalClassifier._size(settings), activations)
    set_seed(recipe.seed)
    model = models.SignalClassifier(**settings).scale_inputs_like(x)
    rows = shuffled(len(x), size, recipe.seed)

    def batch(step: int) -> tuple[Array, Array]:
        return x[rows(step)], y[rows(step)]

    def evaluate(thorough: bool) -> dict[str, float]:
        some = slice(None, None, 1 if thorough else 1 + len(test_x) // 1001)
        return scores(outputs(model, test_x[some]), test_y[some]) if len(test_x) else {}

    data = hashlib.sha256(x.tobytes() + y.tobytes() + json.dumps(classes).encode()).hexdigest()
    return recipe.job(model, batch, evaluate, data=data, columns=signals.names, layout=asdict(layout))


def read_inputs(path: Path, layout: Layout, shape: tuple[int, ...], names: list[str] | None) -> Signals:
    """Signals for a model that takes `shape` and was trained on columns with these `names`."""
    samples = shape[0] * shape[1]
    signals = read_signals(path, layout, samples, names)
    x = signals.samples
    if x.shape[1:] not in (shape, (samples,)):
        raise ValueError(f"{path} has signals of shape {x.shape[1:]}, but the model takes {shape}.")
    return replace(signals, samples=x.reshape(-1, *shape))


def outputs(model: models.SignalClassifier | models.ConvNet, x: Array) -> Array:
    """`model.predict`, a few signals at a time."""
    size = max(1, 20_000 // x[0].size)
    return np.concatenate([model.predict(x[start : start + size]) for start in range(0, len(x), size)])


def scores(probabilities: Array, y: Array) -> dict[str, float]:
    right = np.maximum(probabilities[np.arange(len(y)), y], np.finfo(np.float32).tiny)
    return {
        "val_loss": float(-np.log(right).mean()),
        "test_accuracy": float(np.mean(probabilities.argmax(1) == y)),
    }


def class_ids(labels: list[str], classes: list[str], path: Path) -> Array:
    """Each label's index in `classes`. One that is not there as typed may be there as 1 is to 1.0."""
    exact = {label: index for index, label in enumerate(classes)}
    alike = {_meaning(label): index for label, index in exact.items()}
    ids = {label: exact.get(label, alike.get(_meaning(label))) for label in dict.fromkeys(labels)}
    if unknown := [label for label, index in ids.items() if index is None]:
        raise ValueError(
            f"{path} has labels that the training data does not: {listed(unknown)}. "
            f"Its classes are {listed(classes)}."
        )
    return np.array([ids[label] for label in labels])


def _meaning(label: str) -> float | str:
    value = number(label)
    return unicodedata.normalize("NFC", label).casefold() if value is None else value


def _classes(labels: list[str], path: Path) -> list[str]:
    """The distinct labels in order, with numbers by their value."""
    counts = Counter(labels)
    rare = [label for label, count in counts.items() if count == 1]
    if len(counts) < 2 or 2 * len(rare) > len(labels):
        raise ValueError(
            f"{path} has {len(counts):,} distinct labels in {len(labels):,} rows ({listed(counts, 3)}). "
            "Training needs two or more classes, with several rows each. "
            "If these are not the labels, choose their column with --label."
        )
    if rare:
        note(
            f"Only one row each is labelled {listed(rare)}. Check that it is not a header, a total or a typo."
        )
    meanings = Counter(map(_meaning, counts))
    if twins := [label for label in counts if meanings[_meaning(label)] > 1]:
        note(f"These labels look alike, but count as different classes: {listed(twins)}.")
    return sorted(counts, key=lambda label: (number(label) is None, number(label) or 0, label))


def _with_channels(samples: Array, channels: int, path: Path) -> Array:
    """(rows, channels, length)"""
    if samples.ndim == 2:
        channels = channels or 1
        if samples.shape[1] % channels:
            raise ValueError(
                f"{path} has {samples.shape[1]} samples a row, which --channels {channels} does not divide."
            )
        samples = samples.reshape(len(samples), channels, -1)
    if channels not in (0, samples.shape[1]):
        raise ValueError(f"{path} has {samples.shape[1]} channels, not {channels}. Leave --channels out.")
    if samples.shape[2] < 4:
        raise ValueError(
            f"{path} has {samples.shape[1]} channels of {samples.shape[2]} samples, and the network needs "
            "4 samples or more. A row is one whole signal; an array is (rows, channels, length)."
        )
    return samples


def _test_data(
    path: Path, layout: Layout, shape: tuple[int, ...], names: list[str] | None, classes: list[str]
) -> tuple[Array, Array]:
    signals = read_inputs(path, layout, shape, names)
    if signals.labels is None:
        raise ValueError(f"--test {path} has no label column. To label it, use `predict` afterwards.")
    return signals.samples, class_ids(signals.labels, classes, path)


def _held_out(y: Array, recipe: Recipe, path: Path) -> Array:
    """A mask with the same fraction of each class, which leaves every class a row to train on."""
    held, rng = np.zeros(len(y), bool), np.random.default_rng(recipe.seed)
    for label in np.unique(y):
        rows = rng.permutation(np.flatnonzero(y == label))
        held[rows[: min(round(recipe.holdout * len(rows)), len(rows) - 1)]] = True
    if recipe.holdout and not held.any():
        raise ValueError(
            f"{path} has only {len(y)} rows, too few to hold out {recipe.holdout:.0%} of a class. "
            "Add rows, give --test FILE, or train on all with --holdout 0."
        )
    return held
